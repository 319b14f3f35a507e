"""Data that ships with mrftext; README.md in this folder credits its makers."""
