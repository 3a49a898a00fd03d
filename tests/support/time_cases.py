"""Arguments for the date and time tests, as text: edge cases, and random ones of each kind."""

from collections.abc import Callable
from random import Random

Maker = Callable[[Random], str]


def split(table: str) -> list[str]:
    """Cases stand between bars and line ends."""
    return [case for line in table.strip().splitlines() for case in line.strip().split("|")]


MOMENT_SPELLINGS = split("""
    2026-03-04|2026-3-4|20260304|260304|2026/03/04|2026.03.04|2026.063|2026-063|03/04/2026|3/4/26
    3/4/70|3-4-69|13/04/2026|04-Mar-2026|2026-Mar-04|Mar-04-2026|04-Mar-26|99-Jan-08|March 4, 2026
    4 March 2026|2026 Mar 4|Sept 4 26|Wed, 04 Mar 2026 05:06:07 GMT|Wed Mar 4 05:06:07 2026 PST
    Wednesday, March 4, 2026 at 5:06 pm|04/Mar/2026 05:06:07 +0100|04/Mar/2026:05:06:07|4th March
    J2461104|J2461104.25|J0|julian 2461104-05|20260304T050607|20260304T050607Z|20260304 0506
    20260304T050607.5+0530|20260304 050607-08|2026-03-04T05|2026-03-04T05:06|2026-03-04t05:06:07z
    2026-03-04 5:6:7|2026-03-04 05:06.5|2026-03-04 05:06:07.|2026-03-04 05:06:07,5|  2026-03-04  x
    2026-03-04 24:00:00|2026-03-04 24:00:01|2026-03-04 23:59:60|2026-03-04 23:59:60.5
    2026-03-04 10:59:60.5|2026-03-04 10:60:00|2026-03-04 12:00 am|2026-03-04 12:00 PM
    2026-03-04 13:00 pm|2026-03-04 00:30 am|2026-03-04 allballs|05:06:07 2026-03-04|05:06:07
    2026-03-04 05:06:07.0000005|2026-03-04 05:06:07.0000015|2026-03-04 23:59:59.9999995
    2026-03-04 05:06:07.12345678901234567890|2026-03-04 05:06:07+15:59:59|2026-03-04 05:06:07+16
    2026-03-04 05:06:07+05:60|2026-03-04 05:06:07 + 5|2026-03-04 05:06:07-530|2026-03-04+05
    2026-03-04 05:06:07 MET DST|2026-03-04 05:06:07 DST|2026-03-04 05:06:07 UTC+3
    2026-07-04 05:06:07 EST5EDT|2026-07-04 05:06:07 europe/PARIS|2026-03-04 05:06:07 Japan
    2026-03-04 05:06:07 Mars/Olympus|2026-03-04 05:06:07 XYZ|2026-03-04 05:06:07 PST PST
    2012-03-04 05:06:07 MSK|2016-03-04 05:06:07 MSK|2026-03-08 02:30 America/New_York
    2026-11-01 01:30 America/New_York|1800-01-01 00:00 America/New_York|2026-03-04 05:06:07 +01 +02
    2024-02-29|2026-02-29|1900-02-29|2000-02-29|2026-04-31|2026-00-10|2026-13-01|2026-01-00
    0000-01-01|0001-01-01|0001-12-31 BC|0001-02-29 BC|44-03-15 BC|March 15, 44 BC|0000-01-01 BC
    2026-03-04 AD|4714-11-24 BC|4714-11-23 BC|4714-11-24 00:00+01 BC|4714-11-23 23:00-01 BC
    10000-01-01|294276-12-31 23:59:59.999999|294277-01-01|294277-01-01 00:30+01|5874897-12-31
    5874898-01-01|2147483647-01-01|99999999999-01-01|epoch|infinity|-infinity| INFINITY |+infinity
    -epoch|| |-|.|T|2026|2026-03|2026-03-|2026-03-04T|1772600767|2026-03-04é|Friday 2026-03-04
""")

INTERVAL_SPELLINGS = split("""
    0|1|1.5|-1|1 day|1 days 2 hours|1 DAY 02:03:04.5|-1 day +02:03|1 day -02:03|@ 1 year 2 mons ago
    1y 2mon 3d 4h 5m 6s|1h30m|1d2h|1day2h|1.5 years|1.05 years|1.5 months|1.5 weeks|1.5 days|.5 h
    1 decade 1 century 1 millennium|1 quarter|1 ms 1 us|1.5 s 1 ms|1 s 1 ms|0.5 us|1.5 us|0.51 us
    1 microseconds|1 millisecondsxyz|1 day 1 day|1 hour 02:00|1 2|1 2:03|1 2 hours|1-2|-1-2|1-12
    1-2 3 4:05:06|-1-2 +3 -4:05:06|1:2|1:2.5|100:00:00|1:60|1:00:60|1:00:61|-1:60|1:00 1.5 days
    1.5 days 1:00|1 ago|ago|day|1 fortnight||- 1 day|+1 day|1, day|1 day, 2 hours|1e3 s|infinity
    2147483647 days|2147483648 days|-2147483648 days|-2147483648 days ago|178956970 years 7 mons
    178956970 years 8 mons|-178956970 years -8 mons|2147483648 years|9223372036854775807 us
    -9223372036854775808 us|9223372036854775808 us|2562047788:00:54.775807|2562047788:00:54.775808
    P1Y2M3DT4H5M6S|P1W|P1.5Y|P-1Y-2M|PT0.000001S|PT1.5H|P1M|PT1M|P1Y1Y|P|PT|P1|PT1|p1d|P1H|P1DT
    P0001-02-03T04:05:06|P00010203T040506|P0001-02|PT04:05|P1Y0001-02|P1D |-P1D|P9999999999D
""")

UNITS = split("""
    microseconds|milliseconds|second|minute|hour|day|week|month|quarter|year|decade|century
    millennium|epoch|dow|isodow|doy|isoyear|julian|timezone|timezone_hour|timezone_minute
    us|ms|SECS|Mins|hr|d|w|mons|qtr|yrs|c|Fortnight|
""")

ZONES = split("""
    UTC|Z|America/New_York|america/los_angeles|EUROPE/LONDON|Europe/Dublin|Europe/Moscow|Asia/Tehran
    Asia/Kolkata|Asia/Kathmandu|Australia/Lord_Howe|Australia/Sydney|Pacific/Apia|America/Sao_Paulo
    Africa/Casablanca|America/Nuuk|America/Argentina/Buenos_Aires|Antarctica/Troll|Etc/GMT+5|Japan
    PST|pdt|CET|IST|EST5EDT|UTC+3|GMT-5:30|+05:30|-8|5|<+03>-3|AAA3BBB|CET-1CEST,M3.5.0,M10.5.0/3
    AAA-10BBB-11:30,J280/-1,95/26|Mars/Olympus|Europe|zone.tab|../zoneinfo/Japan|Japan/|
""")

EXTREME_TIMESTAMPS = split("""
    infinity|-infinity|4714-11-24 00:00:00 BC|0001-12-31 23:59:59.999999 BC|0001-01-01 00:00:00
    1999-12-31 23:59:59.5|2000-01-01 00:00:00|2000-12-31 12:00:00|2024-02-29 00:00:00
    2021-01-03 00:00:00|2024-12-30 00:00:00|1000-06-01 00:00:00 BC|200000-01-01 00:00:00
""")

EXTREME_INTERVALS = split("""
    0|2147483647 days|-2147483647 days|178956970 years 7 mons|-178956970 years -7 mons
    2562047788:00:54.775807|-2562047788:00:54.775807|1 mon -1 us|-1 mon 30 days|1 day -24:00:00
""")


def one_of(*choices: object) -> Maker:
    return lambda random: str(random.choice(choices))


def between(least: int, most: int) -> Maker:
    return lambda random: str(random.randint(least, most))


def mix(*makers: Maker) -> Maker:
    return lambda random: random.choice(makers)(random)


def joined(piece: Maker, most: int, glue: Maker) -> Maker:
    return lambda random: "".join(
        (glue(random) if i else "") + piece(random) for i in range(random.randint(1, most))
    )


def digits(random: Random, most: int) -> str:
    return "".join(random.choices("00123456789", k=random.randint(1, most)))


def fraction(random: Random, most: int = 6) -> str:
    return random.choice(["", "." + digits(random, most)])


def clock(random: Random) -> str:
    return f"{random.randrange(24):02}:{random.randrange(60):02}:{random.randrange(60):02}"


def day(random: Random) -> str:
    year = random.choice([random.randint(1, 4700), random.randint(1900, 2100)])
    month = random.randint(1, 12)
    last = 28 if month == 2 else 30 if month in (4, 6, 9, 11) else 31
    return f"{year:04}-{month:02}-{random.choice([1, last, random.randint(1, last)]):02}"


def finite_timestamp(random: Random) -> str:
    return f"{day(random)} {clock(random)}{fraction(random)}{' BC' * (random.random() < 0.1)}"


timestamp = mix(*[finite_timestamp] * 9, one_of(*EXTREME_TIMESTAMPS))


def near_clock_change(random: Random) -> str:
    """A time on a day when clocks change in many zones."""
    year = random.choice([1975, 2011, 2026, 2037, 2065, 2426])
    date = random.choice(["03-08", "03-28", "03-29", "04-04", "04-05", "10-04", "10-25", "11-01"])
    hour = random.choice([random.randrange(4), random.randrange(24)])
    return f"{year}-{date} {hour:02}:{random.choice(['00', '30', '59'])}:00"


def iso_text(random: Random) -> str:
    """What the fast path takes, and often with one character spoiled."""
    offset = random.choice(["", "Z", " UTC", "+01", "-0330", "+05:45", "-15:59", "+1"])
    text = f"{day(random)}{random.choice('T ')}{clock(random)}{fraction(random, 11)}{offset}"
    at = random.randrange(2 * len(text))
    return text[:at] + random.choice("0369") + text[at + 1 :] if at < len(text) else text


def spelled_moment(random: Random) -> str:
    year = random.choice(["2026", "1999", "26", "99", "0044", "12345"])
    month = random.choice(["3", "03", "12", "13", "Feb", "march", "SEPT"])
    parts = [year, month, random.choice(["4", "04", "29", "31"])]
    order = random.choice([(0, 1, 2), (1, 2, 0), (2, 1, 0)])
    pieces = [random.choice(["-", "/", ".", " ", ", "]).join(parts[i] for i in order)]
    pieces.append(random.choice(["", clock(random) + fraction(random), "5:06", "050607", "T0506"]))
    for words in ("am|PM", "Z|EST|+02|-03:30|Asia/Tokyo|UTC+2", "BC|AD|Tue|on|DST"):
        if random.random() < 0.3:
            pieces.append(random.choice(words.split("|")))
    if random.random() < 0.2:
        random.shuffle(pieces)
    return " ".join(pieces)


def modest_interval(random: Random) -> str:
    parts = [
        f"{random.randint(-40, 40)} mons",
        f"{random.randint(-70, 70)} days",
        f"{random.randint(-200000, 200000)}{fraction(random)} secs",
    ]
    return " ".join(random.sample(parts, random.randint(1, 3)))


interval = mix(*[modest_interval] * 9, one_of(*EXTREME_INTERVALS))


def amount(random: Random) -> str:
    return random.choice(["", "", "-"]) + digits(random, random.choice([2, 10])) + fraction(random)


def spelled_interval(random: Random) -> str:
    if random.random() < 0.3:
        halves = [
            "".join(amount(random) + u for u in units if random.random() < 0.4)
            for units in ("YMWD", "HMS")
        ]
        return "P" + "T".join(halves)
    units = split("us|ms|s|min|hours|days|weeks|mons|years|decades|c|mils|")
    parts = [f"{amount(random)} {unit}" for unit in random.sample(units, random.randint(1, 3))]
    return " ".join([*parts, random.choice(["", "", "ago", clock(random), "-" + clock(random)])])


def decimal(random: Random) -> str:
    whole = random.choice(["0", digits(random, 3), digits(random, 9)])
    return random.choice(["", "-"]) + whole + fraction(random)


real = mix(*[decimal] * 6, one_of(0, "-0", "NaN", "Infinity", "-Infinity", "1e30", "1e-30", 0.5))

CLOCK_PATTERNS = "HH HH12 HH24 MI SS MS US FF1 FF3 FF5 SSSS SSSSS AM pm A.M. p.m. hh24 mi"
COUNT_PATTERNS = "Y,YYY YYYY YYY YY Y MM DDD DD W WW CC Q RM rm yyyy dd"
DATE_PATTERNS = """IYYY IYY IY I IW IDDD ID J D BC ad B.C. a.d. MONTH Month month MON Mon mon
    DAY Day day DY Dy dy TZ tz TZH TZM OF FX"""


def time_template(patterns: str) -> Maker:
    def item(random: Random) -> str:
        prefix = random.choice(["", "", "", "FM", "TM"])
        return prefix + random.choice(patterns.split()) + random.choice(["", "", "", "TH", "th"])

    return joined(item, 5, one_of(" ", "-", ":", ", ", ' "at \\"Y\\"" ', '\\"', " x "))


timestamp_template = time_template(f"{CLOCK_PATTERNS} {COUNT_PATTERNS} {DATE_PATTERNS}")
interval_template = time_template(f"{CLOCK_PATTERNS} {COUNT_PATTERNS} Mon")


def reading_template(random: Random) -> str:
    """Names no field twice."""
    gregorian = "YYYY YY Y,YYY|MM Mon MONTH RM|DD DDth W|BC|CC"
    calendar = random.choice([gregorian, gregorian, "IYYY IY|IW IDDD|ID", "YYYY|DDD WW", "J|Dy"])
    fields = split(f"{calendar}|HH24 HH12|MI|SS SSSS|MS US FF2|AM p.m.|TZH")
    chosen = random.sample(fields, random.randint(1, len(fields)))
    return random.choice(["", "", "FX"]) + "".join(
        random.choice(["", "", "FM"]) + random.choice(field.split()) + random.choice(" -:/ ,")
        for field in chosen
    )


def number_template(random: Random) -> str:
    if random.random() < 0.15:
        return random.choice(split("RN|FMRN|rn|9.99EEEE|9EEEE|99.9999eeee|99V99|FM9V9|9999th|"))
    whole = "".join(random.choices("9999990,G", k=random.randint(0, 10)))
    after = random.choice(".D") + "".join(random.choices("9990", k=random.randint(0, 5)))
    return "".join(
        [
            random.choice(["", "FM"]),
            random.choice(["", "", "", "", "S", "MI", "PL", "SG", "L", "$", '"No. "']),
            whole,
            random.choice(["", after, after]),
            random.choice(["", "", "", "", "S", "MI", "PL", "SG", "PR", "TH", " %"]),
        ]
    )


def texts_with_templates(table: str) -> list[tuple[str, ...]]:
    return [tuple(case.split("~")) for case in split(table)]


READ_TIME_CASES = texts_with_templates("""
    2026-03-04~YYYY-MM-DD|20260304050607~YYYYMMDDHH24MISS|2026-3-4~YYYY-MM-DD|2026034~YYYYMMDD
    2026~YYYY-MM-DD|~YYYY|2026~|  2026   JUN~YYYY MON|2026    JUN~FXYYYY MON|2026/JUN~FXYYYY MON
    2026 - JUN~YYYY/MON|2026JUN~YYYY///MON|2026y6m1d~YYYY"y"MM"m"DD"d"|2026 6~YYYYxMM
    2026-02-30~YYYY-MM-DD|02-30~MM-DD|2026-13-01~YYYY-MM-DD|2026-00-00~YYYY-MM-DD|69~YY|70~YY
    519~YYY|520~YYY|5~Y|2026~YY|20 26~CC YY|21 00~CC YY|21~CC|5 BC~CC BC|5 26 BC~CC YY BC|-44~YYYY
    44 BC~YYYY BC|-44 BC~YYYY BC|2,026~Y,YYY|2026~Y,YYY|2026 366~YYYY DDD|2024 366~YYYY DDD|100~DDD
    2026 10~YYYY WW|2026 3 2~YYYY MM W|2026 10 7~IYYY IW ID|2026 10~IYYY IW|2026 371~IYYY IDDD
    2026 10~YYYY IW|2461104~J|2026 viii~YYYY RM|4th~DDth|2026 2027~YYYY YYYY|12:30 AM~HH:MI AM
    13:30~HH:MI|00:30 p.m.~HH12:MI p.m.|24:00~HH24:MI|12:3~SS:MS|12:003~SS:MS
    15:12:02.020.001230~HH24:MI:SS.MS.US|1.256~SS.FF2|86399~SSSS|86400~SSSS|10 -03:30~HH24 TZH:TZM
    10 +16~HH24 TZH|10 30~HH24 TZM|2026 -10~YYYY TZH|2026 -10~YYYY  TZH|10 UTC~HH24 TZ
    10 +01~HH24 OF|Marc~Month|March~Mon|Funday~Day|x~DD|1x02~MMDD|1~MMDD|99999999999~YYYY
    294277~YYYY|5874898~YYYY|4714-11-23 BC~YYYY-MM-DD BC|2026 4~YYYY Q|é2026~éYYYY
""")

READ_NUMBER_CASES = texts_with_templates("""
    12,454.8-~99G999D9S|-34,338,492.654,878~99G999G999D999G999|<564646.654564>~999999.999999PR
    5.01-~FM9.999999MI|.-01~S99.99|.01-~99.99S|34,50~999,99|123,000~999G|$1,234.56~L9,999.99
    42nd~99th|1234~99|1.239~9.99|12345~999V99|1~9V9|abc~999|-~99|~9|1~|1e3~9EEEE|1,234~FM9,999
    1 2~9 9|+5~PL9
""")
