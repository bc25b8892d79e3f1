"""All CrewAI code. Importing this package imports CrewAI, which takes seconds."""

# First, because CrewAI reads its configuration at import time.
import crew.agents.crewai_setup  # noqa: F401
