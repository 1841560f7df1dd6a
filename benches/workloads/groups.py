"""Names that stand for several workloads."""

_MODELS = [
    "box-192",
    "water-3k",
    "dhfr",
    "water-921k",
    "silicon",
    "materials-32",
    "materials-1024",
    "drugs-512",
]
_CPU_MODELS = ["water-172k" if name == "water-921k" else name for name in _MODELS]
_SLOW = ["images", "batch-gaps", "one-center", "far-dimers", "cluster"]
_SLOW_NEAREST = ["nearest-images", "nearest-512", "nearest-covered"]
_NEAREST = ["materials-128-k30", "water-172k-k20"]
_CLOUDS = ["cloud-200k-k16", "uniform-200k-k16", "thousandfold-200k-k16"]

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
_CPU_LIQUIDS = [f"{name}+f64+int64+shifts+exact" for name in ("liquid-100k", *_GEOMETRIES)]


def groups(on_gpu: bool) -> dict[str, list[str]]:
    models = _MODELS if on_gpu else _CPU_MODELS
    other_sizes = ["cloud-2M-k16"] if on_gpu else ["cloud-20k-k16", "uniform-20k-k16"]
    return {
        "host": ["host:molecule-64"],
        "models": [f"model:{name}" for name in models],
        "vectors": [f"vectors:{name}" for name in models],
        "reverse": ["reverse:water-172k" if on_gpu else "reverse:liquid-21k"],
        "slow": [f"slow:{name}" for name in _SLOW + _SLOW_NEAREST],
        "nearest": [f"nearest:{name}" for name in (*_NEAREST, *_CLOUDS, *other_sizes)],
        "cross": ["cross:molecule-21k"],
        "select": [f"select:{name}" for name in ("dhfr", "water-921k" if on_gpu else "water-172k")],
        "liquids": LIQUIDS if on_gpu else _CPU_LIQUIDS,
    }


def expanded(names: list[str], on_gpu: bool) -> list[str]:
    """Replaces each group by its members, which inherit its `+change`s."""
    members_of = groups(on_gpu)
    members_of["status"] = members_of["host"]
    parts = (name.partition("+") for name in names)
    return [
        member + plus + changes
        for base, plus, changes in parts
        for member in members_of.get(base, [base])
    ]
