"""Every table, for what must know the whole schema."""

import importlib
import pkgutil

from longwatch import store
from longwatch.store.base import Table

for module in pkgutil.iter_modules(store.__path__):
    if not module.ispkg:
        importlib.import_module(f"{store.__name__}.{module.name}")

metadata = Table.metadata
