"""Job shops and their kin: start times under precedences, with either-or rows between the tasks of a machine."""
