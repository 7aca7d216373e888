"""A gate record as JUnit XML, with a test case for each check."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dfah_protocol.records.gate import GateRecord
from dfah_protocol.records.report import ReportRecord, played_cases

# XML cannot hold these even as references, and the names of suites and tasks might.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render_junit(record: GateRecord, report: ReportRecord, warnings: Sequence[str]) -> str:
    checks, name = record.result.checks, f"dfah.{report.suite_id}"
    failures = sum(not check.passed for check in checks)
    totals = {"name": name, "tests": str(len(checks)), "failures": str(failures), "errors": "0"}
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals)
    properties = SubElement(suite, "properties")
    for fact, value in {
        "suite_version": report.suite_version,
        "eligible_groups": f"{report.observed_groups}/{played_cases(report)}",
        "report_id": record.report_id,
        "manifest_hash": record.manifest_hash,
        "policy_sha256": record.policy_sha256,
    }.items():
        SubElement(properties, "property", name=fact, value=value)
    for warning in warnings:
        SubElement(properties, "property", name="warning", value=warning)
    for check in checks:
        case = SubElement(suite, "testcase", classname=name, name=check.name)
        if not check.passed:
            message = f"{check.observed} vs {check.expected}"
            failure = SubElement(case, "failure", message=message, type="GateViolationError")
            failure.text = f"{check.name}: observed {check.observed}, limit {check.expected}"
            if check.detail:
                failure.set("message", f"{message}: {check.detail}")
                named = [f"{e.case_id} replay {e.replay}: {e.reason}" for e in check.episodes]
                failure.text = "\n".join([failure.text, *named])
    if warnings:
        # Few CI systems show properties, and most show this.
        SubElement(suite, "system-err").text = "".join(f"Warning: {each}\n" for each in warnings)
    indent(root)
    body = _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'
