"""The assignments: one source each, from which `mrftext.course` makes the rest."""
