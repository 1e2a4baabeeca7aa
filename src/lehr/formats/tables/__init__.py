"""Tables as people save them, for every command that reads one. `table.Table` is the way in."""
