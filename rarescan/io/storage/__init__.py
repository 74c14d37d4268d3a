"""Files on disks and in object stores: where they lie, and writing them whole or not at all."""
