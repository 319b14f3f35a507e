"""Read and write rasters, images and NumPy arrays (guide: *Rasters, images and arrays*).

Reading order:

1. `arrays`: ``.npy`` and ``.npz`` files.
2. `pixels`: whether an image holds labels or grey levels; `images` decodes and encodes one with Pillow.
3. `datasets`: opens one file with rasterio; `sidecars` reads the files that a GIS saves beside it.
4. `georeferencing`: the position of a raster, and the reordering that puts north on top.
5. `esri`: ESRI ASCII grids.
6. `tiff_pages` lists the pages of a TIFF file, `tiff` reads them, and `tiff_writing` encodes a GeoTIFF.
7. `raw_formats`: names the unsupported rasters that have no signature.
"""
