"""Class numbers get their names from the nearest list."""

from support import sets
from support.labels import PART, TRAIN, VALID, boxes_of, expected, read
from support.sets import put


def test_each_folder_goes_by_its_own_list_of_names():
    for folder, part, order in ("set/monday", TRAIN, sets.ORDER), ("set/friday", VALID, sets.ORDER[::-1]):
        sets.save(folder, part)
        sets.yolo(folder, part, order)
        put(f"{folder}/classes.txt", "\n".join(order))
    assert boxes_of(read()) == expected(PART)
