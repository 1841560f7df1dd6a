"""What runs when no workload is named."""

HOST_COST = "host"
HEADLINE = [
    "molecule-64",
    "liquid-1k",
    "liquid-10k",
    "dhfr",
    "liquid-100k",
    "liquid-1M",
    "liquid-1M+full",
    "liquid-1M+full+sorted",
    "liquid-1M+backward",
    "molecules",
    "crystals",
]
_VARIANTS = ["exact", "exact+int64", "f64", "triclinic", "cutoff3", "cutoff10"]
_GEOMETRIES = ["liquid-20k", "liquid-20k+stray", "liquid-20k+vacuum", "liquid-20k+unreduced"]

LIQUIDS = [
    *HEADLINE,
    *(f"liquid-1M+{variant}" for variant in _VARIANTS),
    *_GEOMETRIES,
    "mixed",
    "liquid-10M",
]
CPU = [f"{name}+f64+int64+shifts+exact" for name in ("liquid-100k", *_GEOMETRIES)]
