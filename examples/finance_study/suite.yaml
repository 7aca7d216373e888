suite_id: finance-protocol
suite_version: 2.0.0
description: Retrieval, computation, decisions, reports and a long conversation, on invented data.
decisions: [keep, swap]
cases: cases.jsonl
