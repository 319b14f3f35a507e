"""The first field of four of the thesis's settings."""

from importlib.resources import files

import matplotlib.pyplot as plt

from mrftext import plot
from mrftext.experiments import Tables
from mrftext.experiments.tables import unpack

tables = Tables.read(files("mrftext.data") / "thesis")
images = tables.pictures.query("fields == 0").drop_duplicates("setting").set_index("setting")

_, axes = plt.subplots(1, 4, figsize=(7, 2.1))
for ax, setting in zip(axes, ["Ising 0.40", "Ising 0.83", "alpha 1 (0.83, 0.80)", "Sisim"]):
    plot.field(unpack(images.loc[setting].to_dict()), ax=ax).set_title(setting)
