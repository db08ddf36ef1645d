"""The command that examines the installation."""

import orsa_gym


def doctor() -> None:
    """Say which devices, renderers and extras work here, and how to mend those that do not."""
    from orsa_gym.workflows.doctor import examine

    findings = []
    for finding in examine():
        print(finding, flush=True)
        findings.append(finding)
    if broken := [finding.name for finding in findings if finding.needed and not finding.works]:
        raise orsa_gym.OrsaError(f"It cannot run without: {', '.join(broken)}.")
