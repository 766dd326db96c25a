"""Writes the sample tables beside this file, or into the folder given. All values are made up.

Only `random.random` is drawn from, since Python keeps its sequence the same in every release.
"""

import csv
import json
import math
import sys
from datetime import date, datetime, timedelta
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq

draw = Random(7).random


def between(low, high):
    return low + int(draw() * (high - low + 1))


def around(mean, spread):
    return mean + spread * (sum(draw() for _ in range(12)) - 6)


def one_of(*choices):
    return choices[between(0, len(choices) - 1)]


def churn():
    yield "customer_id", "plan", "region", "tenure_months", "monthly_fee", "calls", "churned"
    leavers = set(sorted(range(1000), key=lambda _: draw())[:50])
    for row in range(1000):
        leaves = row in leavers
        yield (
            f"{row + 1:05}",
            one_of("basic", "basic", "plus", "premium"),
            one_of("north", "south", "east", "west"),
            between(1, 30 if leaves else 72),
            "" if draw() < 0.02 else f"{around(62 if leaves else 54, 14):.2f}",
            between(0, 7 if leaves else 4),
            "yes" if leaves else "no",
        )


def sales():
    yield "date", "store", "promo", "visitors", "sales"
    for day in range(1096):
        today = date(2023, 1, 1) + timedelta(day)
        season = 1 + 0.2 * math.sin(day / 58.1) + 0.25 * (today.weekday() > 4) + day / 4000
        for store, base in (("harbour", 310), ("market", 480), ("station", 220)):
            promo = int(draw() < 0.15)
            visitors = round(around(base * season * (1 + 0.2 * promo), 25))
            yield today, store, promo, visitors, f"{visitors * around(11, 2.5):.2f}"


def images():
    yield "path", "width", "height", "label"
    animals = "cat dog horse cow sheep goat duck owl fox deer"
    animals += " bear wolf hare otter seal crab frog swan mole lynx"
    number = 0
    for rank, animal in enumerate(animals.split(), 1):
        for _ in range(400 // rank):
            number += 1
            yield f"images/{number:05}.jpg", between(320, 1280), between(240, 960), animal


def visits():
    yield "patient_id", "visit_date", "age", "systolic", "glucose", "diagnosis"
    for patient in range(1, 201):
        age, diagnosis = between(25, 85), one_of("healthy", "healthy", "at risk", "diabetes")
        pressure = around(115 + age / 5, 10)
        glucose = around({"healthy": 5.2, "at risk": 6.1, "diabetes": 7.4}[diagnosis], 0.7)
        day = date(2024, 1, 1) + timedelta(between(0, 300))
        for _ in range(between(2, 10)):
            day += timedelta(between(10, 60))
            readings = round(around(pressure, 5)), f"{around(glucose, 0.4):.2f}"
            yield f"P{patient:03}", day, age, *readings, diagnosis


def fraud():
    yield "transaction_id", "time", "card", "amount", "channel", "is_fraud"
    seconds = sorted(between(0, 365 * 86400 - 1) for _ in range(6000))
    for row, second in enumerate(seconds, 1):
        is_fraud = draw() < 0.008
        yield (
            row,
            datetime(2025, 1, 1) + timedelta(seconds=second),
            f"C{between(1, 900):04}",
            round(math.exp(around(4.4 if is_fraud else 3.4, 0.9)), 2),
            one_of("web", "web", "shop") if is_fraud else one_of("web", "shop", "shop", "atm"),
            is_fraud,
        )


def tickets():
    yield "ticket", "reply_to", "customer", "latitude", "longitude", "minutes"
    towns = [(around(48, 2), around(10, 3)) for _ in range(60)]
    for number in range(1, 1501):
        latitude, longitude = one_of(*towns)
        reply_to = f"T{between(1, number - 1):04}" if number > 1 and draw() < 0.2 else ""
        place = f"{around(latitude, 0.02):.4f}", f"{around(longitude, 0.03):.4f}"
        yield f"T{number:04}", reply_to, f"{between(1, 1000):05}", *place, between(2, 90)


def phrase(*slots):
    """A word or more from each slot, whose choices are parted by commas."""
    return " ".join(one_of(*slot.split(",")) for slot in slots)


def thing():
    return phrase(
        "rusty,wooden,folding,borrowed,cracked,vintage,clockwork,noisy,leaking,painted,heavy,tiny",
        "bicycle,kettle,ladder,piano,lantern,tent,printer,canoe,wardrobe,telescope,drill,clock",
    )


def question():
    asking = phrase(
        "How can I,Is it wise to,What tools help to,When should we,Who could,Why would anyone",
        "repair,store,clean,transport,sell,insure,measure,paint,dismantle,lend out,photograph",
    )
    where = phrase(
        "in a damp,behind the,near our,under a cold,beside my,outside their",
        "cellar,harbour,workshop,orchard,library,stable,kitchen,station,greenhouse,attic",
        "before winter,on a budget,without help,during a storm,by Friday,after moving house",
    )
    return f"{asking} a {thing()} and a {thing()} {where}?"


def sum_to_do():
    return (
        f"A {phrase('baker,gardener,sailor,teacher,potter,nurse')} owns {between(12, 99)} boxes, "
        f"swaps {between(2, 11)} for a {thing()}, and pays {between(3, 90)} coins apiece to "
        f"{phrase('ship,wrap,weigh,label')} the {phrase('rest,others,remainder')}. "
        "What is the bill?"
    )


def chats(planted):
    """Each question has two answers. The `planted` texts stand inside the first questions."""
    system = {"role": "system", "content": "You are a patient helper. Answer in one sentence."}
    for number in range(150):
        asked = question()
        if number < len(planted):
            asked = f"My homework says: {planted[number].lower()} Can you help?"
        for _ in range(2):
            answer = f"Try a {thing()} first, and then a {thing()} for {between(2, 59)} minutes."
            turns = [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]
            source = one_of("forum", "forum", "mail", "survey")
            yield {"messages": [system, *turns], "meta": {"source": source}}


def support():
    """Another tool's split of some questions, in which train has copies of test rows."""
    rows = [(question(), one_of("repairs", "billing", "delivery")) for _ in range(400)]
    train, test = rows[:300], rows[300:]
    train += test[:4] + [(text.replace("?", " please"), topic) for text, topic in test[4:12]]
    train.sort(key=lambda _: draw())
    return [("text", "topic"), *train], [("text", "topic"), *test]


def write_csv(path, rows):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def write_jsonl(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes("".join(json.dumps(row) + "\n" for row in rows).encode())


def main(folder):
    for table in (churn, sales, images, visits):
        write_csv(folder / f"{table.__name__}.csv", table())
    names, *rows = fraud()
    pq.write_table(
        pa.table(dict(zip(names, zip(*rows, strict=True), strict=True))), folder / "fraud.parquet"
    )
    write_csv(folder / "tickets.csv", tickets())
    sums, advice = [sum_to_do() for _ in range(20)], [question() for _ in range(20)]
    write_jsonl(folder / "benchmarks/sums.jsonl", [{"problem": text} for text in sums])
    write_csv(folder / "benchmarks/advice.csv", [("id", "prompt"), *enumerate(advice, 1)])
    write_jsonl(folder / "chats.jsonl", chats(sums[:5] + advice[:3]))
    for name, rows in zip(("train", "test"), support(), strict=True):
        write_csv(folder / f"support/{name}.csv", rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
