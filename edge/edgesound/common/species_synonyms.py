"""Current names of birds that BirdNET 2.4 knows by a former name.

The names follow the eBird/Clements Checklist (Cornell Lab of Ornithology) up to 2025. A species
that was split off maps to the species that it was part of. The table is not complete.
"""

from collections.abc import Iterator

from edgesound.common.names import normalize_name

# (current genus, former genus): the epithets that moved
_GENUS_CHANGES = {
    ("Anarhynchus", "Charadrius"): "alexandrinus collaris leschenaultii mongolus montanus nivosus "
    "wilsonia",
    ("Astur", "Accipiter"): "bicolor cooperii gentilis melanoleucus",
    ("Botaurus", "Ixobrychus"): "cinnamomeus exilis involucris minutus sinensis",
    ("Cacatua", "Lophochroa"): "leadbeateri",
    ("Chalcites", "Chrysococcyx"): "basalis lucidus minutillus osculans",
    ("Coloeus", "Corvus"): "dauuricus monedula",
    ("Daptrius", "Milvago"): "chimachima chimango",
    ("Driophlox", "Habia"): "atrimaxillaris cristata fuscicauda gutturalis",
    ("Eudromias", "Charadrius"): "morinellus",
    ("Hesperiphona", "Coccothraustes"): "abeillei",
    ("Ketupa", "Bubo"): "nipalensis",
    ("Leuconotopicus", "Dryobates"): "albolarvatus arizonae borealis villosus",
    ("Spilopelia", "Streptopelia"): "chinensis senegalensis",
    ("Tachyspiza", "Accipiter"): "tachiro",
    ("Tachymarptis", "Apus"): "melba",
    ("Thinornis", "Charadrius"): "dubius",
}
# former scientific name: current scientific and English names
_OTHER_CHANGES = {
    "Acanthis flammea": ("Redpoll",),
    "Accipiter badius": ("Tachyspiza badia",),
    "Accipiter gentilis": ("Astur atricapillus", "Accipiter atricapillus", "American Goshawk",
                           "Eurasian Goshawk"),
    "Accipiter trivirgatus": ("Lophospiza trivirgata",),
    "Bubulcus ibis": ("Ardea ibis", "Ardea coromanda", "Bubulcus coromandus",
                      "Western Cattle-Egret", "Eastern Cattle-Egret"),
    "Cecropis daurica": ("Cecropis rufula", "European Red-rumped Swallow"),
    "Coccothraustes vespertinus": ("Hesperiphona vespertina",),
    "Empidonax difficilis": ("Western Flycatcher",),
    "Larus argentatus": ("Larus smithsonianus", "American Herring Gull", "European Herring Gull"),
    "Numenius phaeopus": ("Numenius hudsonicus", "Hudsonian Whimbrel", "Eurasian Whimbrel"),
    "Setophaga petechia": ("Setophaga aestiva", "Northern Yellow Warbler",
                           "Mangrove Yellow Warbler"),
    "Troglodytes aedon": ("Troglodytes musculus", "Northern House Wren", "Southern House Wren"),
    "Tyto alba": ("Tyto furcata", "Tyto javanica", "American Barn Owl", "Eastern Barn Owl",
                  "Western Barn Owl"),
    "Vireo gilvus": ("Vireo swainsoni", "Eastern Warbling Vireo", "Western Warbling Vireo"),
}  # fmt: skip


def iterate_synonyms() -> Iterator[tuple[str, str]]:
    """Yield each current name and the former scientific name, both as `normalize_name` keys."""
    for (current_genus, former_genus), epithets in _GENUS_CHANGES.items():
        for epithet in epithets.split():
            yield normalize_name(current_genus + epithet), normalize_name(former_genus + epithet)
    for former, names in _OTHER_CHANGES.items():
        yield from ((normalize_name(name), normalize_name(former)) for name in names)
