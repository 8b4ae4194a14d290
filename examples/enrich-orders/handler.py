"""Adds each order's customer, from an HTTP API."""

import json
from http import HTTPStatus
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import Request, urlopen

from wasmill import Record, Reject, Retry, Verdict, config, map_json, secret

API = config("api")
HEADERS = {"Authorization": f"Bearer {secret('token')}"}


def handle(record: Record) -> Verdict:
    return map_json(record, enrich)


def enrich(order: Any) -> Any:
    if not isinstance(order, dict) or "customer_id" not in order:
        raise Reject("the order has no customer_id")
    customer = fetch_customer(str(order["customer_id"]))
    return order | {"customer": {"name": customer["name"], "tier": customer["tier"]}}


def fetch_customer(customer_id: str) -> Any:
    url = f"{API}/customers/{quote(customer_id, safe='')}"
    try:
        with urlopen(Request(url, headers=HEADERS), timeout=5) as response:
            return json.load(response)
    except HTTPError as error:
        if error.code == HTTPStatus.NOT_FOUND:
            raise Reject(f"there is no customer {customer_id}") from error
        # Anything else speaks of the server, not of the order. The host sees to Retry-After.
        raise Retry(f"the API answered {error.code}") from error
    except URLError as error:
        raise Retry(f"the API is unreachable: {error.reason}") from error
