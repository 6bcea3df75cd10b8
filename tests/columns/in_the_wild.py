"""Columns as users bring them. Each maker returns the cells and their true values."""

import numpy as np
import pandas as pd

#: Each column's name, its maker, and the kind that `column_kinds_` must give.
COLUMNS = {}
TAGS = ["pool", "lift", "garden", "garage", "sauna", "view", "cellar", "gym", "attic"]
TAGS += ["porch", "alarm", "bus"]
FRENCH = "janvier février mars avril mai juin juillet août septembre octobre novembre"
GERMAN = "Jan Feb Mär Apr Mai Jun Jul Aug Sep Okt Nov"
POLISH = "stycznia lutego marca kwietnia maja czerwca lipca sierpnia września paź lis"


def column(kind, name=None):
    def register(make):
        COLUMNS[name or make.__name__] = make, kind
        return make

    return register


def amounts(name, spell, low=100, high=200_000):
    @column("number", name)
    def make(rng, n):
        values = rng.integers(low, high, n)
        return [spell(value) for value in values.tolist()], values


def choices(name, kind, values):
    """`values` maps each cell to its effect."""

    @column(kind, name)
    def make(rng, n):
        cells = list(values)
        drawn = [cells[index] for index in rng.integers(len(cells), size=n)]
        return drawn, np.array([values[cell] for cell in drawn])


def moments(name, kind, spell, has_time=True):
    """The effect is of the weekday and the hour, which no trend can show."""

    @column(kind, name)
    def make(rng, n):
        seconds = pd.to_timedelta(rng.integers(300 * 86400, size=n), "s")
        when = pd.Timestamp("2023-01-01") + seconds
        effect = 2.0 * (when.day_of_week >= 5)
        if has_time:
            effect = effect + np.sin(when.hour / 24 * 2 * np.pi)
        return [spell(each) for each in when], np.asarray(effect)


def named_months(name, kind, pattern, months):
    @column(kind, name)
    def make(rng, n):
        day, month, year = rng.integers([1, 0, 2018], [29, 11, 2024], (n, 3)).T
        fields = zip(day, np.array(months.split())[month], year, strict=True)
        return [pattern.format(*each) for each in fields], year + month / 12 + day / 365


def tagged(name, join):
    @column("text", name)
    def make(rng, n):
        has = rng.random((n, len(TAGS))) < 0.4
        cells = [join(rng.permutation(np.array(TAGS)[row]).tolist()) for row in has]
        return cells, has @ np.linspace(-3, 3, len(TAGS))


def effects(cells):
    return dict(
        zip(cells, np.random.default_rng(0).normal(size=len(cells)), strict=True)
    )


amounts("miles", "{:,} mi.".format)
amounts("bare thousands", "{:,}".format)
amounts("ringgit", "RM{}".format)
amounts("won", "KRW {}".format)
amounts("whole euros", "{},- €".format)
amounts("apostrophe", "'{}".format)
amounts("formula", '="{}"'.format)
amounts("dotted dollars", lambda x: f"${x:,}".replace(",", "."), high=3000)
amounts("Mio", lambda x: f"{x / 1e6:.1f} Mio" if x > 1e6 else str(x), high=3_000_000)
amounts(
    "k and M", lambda x: f"${x / 1e6:.2f}M" if x > 1e6 else f"${x // 1000}K", 1e4, 3e6
)
amounts("two units", lambda x: f"{x} km" if x % 2 else f"{x / 1.609:.0f} mi")
amounts("range", lambda x: f"${x:,} - ${x + 5000:,}")

choices("ends", "number", {str(n): n for n in range(1, 21)} | {"<1": -3, ">20": 26})
choices(
    "ages",
    "number",
    {"below21": 16, "50plus": 60} | {str(n): n for n in range(21, 47, 5)},
)
choices("stops", "category", {"non-stop": 0, "1 stop": 1, "2 stops": 2})
choices(
    "diagnoses",
    "number",
    effects(
        [f"250.{n:02}" for n in range(1, 9)]
        + [str(n) for n in range(401, 430)]
        + ["V57", "V58", "V45", "E909", "E888"]
    ),
)
choices("postcode", "number", effects(list(range(98001, 98061))))
choices("few codes", "number", {1: 0.0, 2: 3.0, 3: -1.0, 4: 2.0, 5: 0.5})
choices("shops", "category", effects([f"Shop{n}" for n in range(40)]))

moments("SAS", "date", lambda t: t.strftime("%d%b%Y:%H:%M:%S").upper())
moments("camera", "date", lambda t: t.strftime("%Y:%m:%d %H:%M:%S"))
moments("eight digits", "number", lambda t: int(t.strftime("%Y%m%d")), has_time=False)
moments("unix", "number", lambda t: int(t.timestamp()))
moments("unix ms", "number", lambda t: int(t.timestamp()) * 1000)
moments(".NET", "number", lambda t: f"/Date({int(t.timestamp())}000)/")
moments("sale_date", "number", lambda t: t.timestamp() / 86400 + 25569)

named_months("French", "date", "{} {} {}", FRENCH)
named_months("German", "date", "{}. {} {}", GERMAN)
named_months("Polish", "number", "{} {} {}", POLISH)

tagged("tags", "|".join)
tagged("tags with commas", ", ".join)
tagged("lists", list)
tagged("lists in a file", str)


@column("date")
def arrival(rng, n):
    minutes = rng.integers(24 * 60, size=n)
    days = np.where(minutes < 600, " 22 Mar", "")
    cells = [f"{m // 60:02}:{m % 60:02}{d}" for m, d in zip(minutes, days, strict=True)]
    return cells, np.cos(minutes / 720 * np.pi)


@column("number")
def place(rng, n):
    north, west = rng.uniform([47, -123], [48, -122], (n, 2)).T.round(4)
    cells = [f"({a}, {b})" for a, b in zip(north, west, strict=True)]
    return cells, north - 2 * west


@column("number")
def blood_pressure(rng, n):
    high, low = rng.integers([90, 50], [180, 110], (n, 2)).T
    return [f"{a}/{b}" for a, b in zip(high, low, strict=True)], high - 2 * low


@column("text")
def layout(rng, n):
    beds, area = rng.integers([1, 400], [6, 3000], (n, 2)).T
    cells = [f"{a} beds and {b} square feet" for a, b in zip(beds, area, strict=True)]
    return cells, area + 300 * beds
