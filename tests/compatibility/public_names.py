"""Collects the names that operators and API clients depend on."""

import re


def collect_public_names(client, docs_directory):
    """`client` is authorized for `/metrics`. `docs_directory` holds the generated references."""
    paths = client.get("/openapi.json").raise_for_status().json()["paths"]
    metrics = client.get("/metrics").raise_for_status().text
    return {
        "operations": sorted(
            f"{method.upper()} {path} {operation['operationId']}"
            for path, operations in paths.items()
            for method, operation in operations.items()
        ),
        "metrics": sorted(re.findall(r"(?m)^# TYPE (.+)$", metrics)),
        "settings": parse_reference_names(docs_directory / "settings.md"),
        "commands": parse_reference_names(docs_directory / "commands.md"),
    }


def parse_reference_names(path):
    """Return each TOML table or CLI command, and the names in the first column of each table."""
    names, prefix = set(), ""
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("## "):
            prefix = ""
        elif line.startswith("### "):
            prefix = line.removeprefix("### ").strip("`")
            names.add(prefix)
        elif line.startswith("| `"):
            first_cell = line.split(" | ")[0]
            for name in re.findall(r"(?:`|, | / )([\w*-]+)", first_cell):
                names.add(f"{prefix} {name}".strip())
    return sorted(names)
