"""The order of a column's categories, whose first is the baseline of its dummy coding."""

import re

# A leading zero makes a code.
_NUMBER = re.compile(r"(?!0\d)[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def category_order(category: str) -> tuple[bool, float, str]:
    """A sort key that puts numbers first, by value."""
    spelled = category.replace(",", ".").replace("−", "-")
    return (False, float(spelled), category) if _NUMBER.fullmatch(spelled) else (True, 0, category)
