"""Read the neighbours of labelled sites from files and objects (guide: *Neighbours*).

Reading order:

1. `labelled_graph`: the result of every reader.
2. `sources`: the dispatch on the type of an object or the format of a file.
3. `edge_lists`, `adjacency_lists` and `gal`: the formats that list pairs.
4. `vector_files` and `geometry`: shapefiles, GeoPackages and GeoJSON, and the contiguity of polygons.
"""
