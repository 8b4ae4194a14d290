"""Does what a record's `do` header says. The cases hold what each order must lead to."""

import random
import time
import urllib.error
import urllib.request
import uuid
from datetime import timedelta

import inflection
import wasmill
from wasmill import Record, Reject, Retry, Verdict, config, forward, replace, skip

ALWAYS = config("always")
ID = f"{uuid.uuid4()} {random.random()}"


def handle(record: Record) -> Verdict | None:
    match ALWAYS or (record.header("do") or b"").decode():
        case "" | "forward":
            return forward()
        case "json":
            return wasmill.map_json(record, lambda value: value | {"seen": True})
        case "replace":
            return replace((record.value or b"") + b"!")
        case "empty":
            return replace("")
        case "tombstone":
            return wasmill.tombstone()
        case "skip":
            return skip()
        case "describe":
            timestamp = "none" if record.timestamp is None else record.timestamp
            place = f"{record.topic} {record.partition} {record.offset}"
            return replace(f"{place} {timestamp} {record.attempt}")
        case "copy":
            record.emit(key=record.key, value=record.value, headers=record.headers)
            return skip()
        case "emit":
            record.emit(
                topic="other",
                key="k2",
                value="één",
                headers=[("a", "1"), ("b", None)],
                timestamp=1798944078623,
            )
            record.emit(key=None, value=None, headers=[])
            return forward()
        case "retry":
            record.emit()
            raise Retry("not yet", after=1.5)
        case "reject":
            raise Reject("never")
        case "nothing":
            return None
        case "settings":
            found = [config("greeting"), wasmill.secret("token"), config("missing")]
            return replace(" ".join(value or "none" for value in found))
        case "report":
            wasmill.log.warn("logged")
            print("printed")
            wasmill.metrics.count("seen", 2, kind="a")
            wasmill.metrics.observe("size", 0.25)
            return skip()
        case "id":
            return replace(ID)
        case "sleep":
            began = time.monotonic()
            time.sleep(0.02)
            return replace(str(round((time.monotonic() - began) * 1000)))
        case "http":
            return post(record)
        case "impatient":
            urllib.request.urlopen(record.text() or "", timeout=0.05)
            return skip()
        case "read":
            with open("/data/note.txt") as file:
                return replace(file.read())
        case "library":
            words = inflection.underscore(record.text() or "")
            return replace(inflection.dasherize(words))
        case "key":
            return replace(record.idempotency_key)
        case "get":
            return recall(record)
        case "set":
            record.state.set("één", record.value or b"")
            return recall(record)
        case "set-briefly":
            record.state.set("één", record.value or b"", ttl=1.5)
            return skip()
        case "set-and-reject":
            record.state.set("één", "lost")
            raise Reject("never")
        case "delete":
            record.state.delete("één")
            return recall(record)
        case "tally":
            tally = [*record.state.get_json("tally", []), record.json()]
            record.state.set_json("tally", tally, ttl=timedelta(minutes=1))
            return skip()
        case _:
            raise ValueError("planted")


def recall(record: Record) -> Verdict:
    value = record.state.get("één")
    return wasmill.tombstone() if value is None else replace(value)


def post(record: Record) -> Verdict:
    url = (record.header("url") or b"").decode()
    request = urllib.request.Request(url, record.value, {"x-token": "abc"})
    try:
        response = urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        response = error
    except urllib.error.URLError as error:
        raise Retry(str(error)) from error
    with response:
        body = response.read().decode()
        return replace(f"{response.status} {response.headers['x-reply']} {body}")
