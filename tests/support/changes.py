"""Change events, with the fields that Debezium's reference gives each connector."""

SOURCES = {
    "postgresql": {"schema": "public", "txId": 771, "lsn": 3301, "sequence": '["3200","3301"]'},
    "mysql": {"server_id": 7, "gtid": None, "file": "bin.000009", "pos": 410, "row": 0},
    "sqlserver": {"change_lsn": "0a:0b:01", "commit_lsn": "0a:0b:04", "event_serial_no": 1},
    "oracle": {"scn": "5512", "commit_scn": "5519", "rs_id": "0x01.02", "ssn": 0},
    "mongodb": {"table": None, "collection": "orders", "ord": 4},
}


def change(op="c", row=1, connector="postgresql", **source):
    where = {"connector": connector, "name": "shop", "db": "shop", "table": "orders"}
    about = {"version": "3.6.0.Final", "ts_ms": 1_800_000_000_000, "snapshot": "false"}
    return {
        "before": {"id": row} if op in "ud" else None,
        "after": {"id": row, "state": "paid"} if op in "cur" else None,
        "source": where | about | SOURCES[connector] | source,
        "op": op,
        "ts_ms": 1_800_000_000_250,
        "transaction": None,
    }


def with_schema(payload):
    schema = {
        "type": "struct",
        "fields": [],
        "optional": False,
        "name": "shop.public.orders.Envelope",
    }
    return {"schema": payload and schema, "payload": payload}


def sent_again(event):
    """After a restart, perhaps on a newer release."""
    source = event["source"] | {"version": "3.7.0.Final", "sequence": '[null,"3301"]', "xmin": 9}
    return event | {"ts_ms": event["ts_ms"] + 60_000, "source": source}
