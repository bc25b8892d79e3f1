"""A source held in memory, for tests of `KnowledgeBase`."""

from knowledge.errors import SourceUnavailableError
from knowledge.sources.source import Content, Entry

HANDBOOK = {
    "visiting.md": "# Visiting\n\nWe like guests. Wash your hands. Wear a badge. Speak softly. "
    "Visiting hours are 10:00 to 20:00 every day.\n\n## Pets\n\nAssistance dogs are welcome.",
    "parking.md": "# Parking\n\nThe garage is on Alder Street.\n\n## Fees\n\nIt costs $3 an hour. "
    "Pay at the machine. Cash is refused. A weekly parking pass costs $40.",
    "meals.md": "# Cafeteria\n\nThe cafeteria serves halal meals.\n\n## Fees\n\nLunch costs $9.",
    "refunds.md": "# Refunds\n\nOverpayments are refunded within 10 business days.",
    "cancel.md": "# Appointments\n\nTo cancel an appointment, call the clinic.",
    "e1042.md": "# Portal\n\nError ERR-1042 means that the card has expired.",
    "e1043.md": "# Portal\n\nError ERR-1043 means that the card is blocked.",
    "zh.txt": "药房位于一楼，每天上午九点开门。",
    "zh2.txt": "图书馆在三楼，周末不开放。",
    "de.txt": "Die Röntgenabteilung befindet sich im Untergeschoss.",
}


class InMemorySource:
    def __init__(self, files, id="shelf"):
        self.id, self.files, self.available, self.loaded = id, dict(files), True, []

    def list_entries(self):
        if not self.available:
            raise SourceUnavailableError("The shelf is not mounted.")
        return [Entry(name=name, version=str(hash(text))) for name, text in self.files.items()]

    def load_content(self, entry):
        self.loaded.append(entry.name)
        return Content(filename=entry.name, data=self.files[entry.name].encode())
