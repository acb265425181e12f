import pytest

from tests.support.samples import PAGES, blocks_of, run_page

NEED_NODE_OR_RUST = [
    page
    for page in PAGES
    if any("interop" in block.marks for block in blocks_of(page))
    and page.name != "upstream.md"  # test_audit_upstream.py runs its sample
]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("page", NEED_NODE_OR_RUST, ids=lambda page: page.name)
def test_samples_do_what_the_page_shows(page, tmp_path):
    run_page(page, tmp_path, interop=True)
