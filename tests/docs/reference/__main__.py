from tests.docs.pages import PAGES, read
from tests.docs.reference import renewed

for page in PAGES:
    if (text := renewed(read(page))) != read(page):
        page.write_text(text, encoding="utf-8")
        print(f"Wrote {page.name}")
