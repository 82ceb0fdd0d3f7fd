"""The four data sets of the PLOT paper's experiments, prepared as its authors prepared them.

Files are looked for in the folder that `ONESIDED_DATA` names. Any that is not there is downloaded from its
publisher, once, into the user's cache folder.
"""

from onesided.datasets.paper import Dataset, adult, bank, clusters, mnist

__all__ = ["Dataset", "adult", "bank", "clusters", "mnist"]
