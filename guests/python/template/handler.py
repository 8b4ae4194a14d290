from wasmill import Record, Verdict, forward, replace


def handle(record: Record) -> Verdict:
    text = record.text()
    return forward() if text is None else replace(text.upper())
