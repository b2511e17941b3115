from collections import Counter

from edgesound_gateway.app.clip_sampling import SampleItem, select_sample


def build_items(day_count, items_per_day):
    """Nine in ten items are in the lowest band."""
    bands = [0] * 27 + [1, 2, 3]
    return [
        SampleItem(
            number // items_per_day * 86_400 + number % items_per_day,
            number,
            "Strix aluco",
            0.5 + bands[number % 30] / 8,
            bands[number % 30],
            is_reviewed=False,
        )
        for number in range(day_count * items_per_day)
    ]


def test_select_sample_spreads_over_bands_and_days():
    items = build_items(50, 300)
    items[7] = items[7]._replace(score=0.999, band=None)
    selected = [items[number] for number in sorted(select_sample(items, site_count=5))]
    assert Counter(item.band for item in selected) == {0: 5, 1: 5, 2: 5, 3: 5, None: 1}
    assert [item.start_s // 86_400 for item in selected if item.band == 0] == [5, 15, 25, 35, 45]


def test_select_sample_counts_reviewed_items_toward_the_quota():
    items = build_items(1, 27)
    items[:3] = [item._replace(is_reviewed=True) for item in items[:3]]
    assert select_sample(items, site_count=25) == {0, 1, 2}
    assert len(select_sample(items, site_count=5)) == 5
