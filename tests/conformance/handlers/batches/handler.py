"""Does what each value of a batch says."""

from wasmill import Acknowledgement, Record, Reject, Retry, acknowledge


def handle_batch(records: list[Record]) -> Acknowledgement:
    for index, record in enumerate(records):
        match record.text():
            case "forward":
                record.forward()
            case "skip":
                pass
            case "size":
                record.replace(str(len(records)))
            case "header":
                record.replace(record.header("h") or b"")
            case "get":
                record.replace(record.state.get("v") or b"")
            case "set":
                record.state.set("v", record.idempotency_key)
            case "delete":
                record.state.delete("v")
            case "stop":
                return acknowledge(index + 1)
            case "retry":
                return acknowledge(index, Retry("not yet", after=1.5))
            case "reject":
                raise Reject("never")
            case _:
                raise ValueError("planted")
    return acknowledge(len(records))
