"""Plots of fields, Markov chains and fits. Each function takes ``ax=`` and loads Matplotlib only when called.

All return their axes, except `coupling`, which returns an animation.

The package has no chapter of its own. Read each module with the chapter that uses it, in this order:

1. ``fields`` (*Fields and cliques*), which draws through ``_drawing``;
2. ``chains`` (*Simulation* and *Exact simulation*);
3. ``curves`` and ``goodness`` (*The likelihood*);
4. ``mesh`` (*The approximate recursion*);
5. ``prediction`` (*Autologistic regression*).

``_arguments`` validates the arguments that they share.
"""

from mrftext.plot.chains import autocorrelation, coalescence, coupling, running_mean, thermodynamics, trace
from mrftext.plot.curves import likelihood_curve
from mrftext.plot.fields import field, neighbourhood, probabilities
from mrftext.plot.goodness import goodness_of_fit
from mrftext.plot.mesh import dependence
from mrftext.plot.prediction import predictions

__all__ = [
    "autocorrelation",
    "coalescence",
    "coupling",
    "dependence",
    "field",
    "goodness_of_fit",
    "likelihood_curve",
    "neighbourhood",
    "predictions",
    "probabilities",
    "running_mean",
    "thermodynamics",
    "trace",
]
