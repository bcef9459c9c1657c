"""Finding and working the parts of an explorer on a page."""


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def part(page, name, inner=""):
    return page.locator(f".clfuse-{name} {inner}")


def turn_to(page, tab):
    part(page, "tabs").get_by_role("button", name=tab, exact=True).click()


def marked(page, kind):
    return part(page, "lines", f".clfuse-{kind}")
