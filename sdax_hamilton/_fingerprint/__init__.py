"""Turns code and values into digests, and says what differs. It knows nothing of runs.

    reader = Reader(ignore=["verbose"])          # One for a run: it reads each definition once.
    code = reader.node(node)
    model = reader.value("small", "argument `model`")
    key = combine(code.digest, model.digest)
    differences(stored_parts, {**code.parts, **model.parts})   # ["helper `_clean` changed"]

`Reader(*, ignore=(), substitute=None, by_identity=False)`
    `ignore` names parameters, globals and libraries to leave out. `substitute(obj)` is asked about
    every object that is not a plain number, string or bytes, at any depth, and returns `obj` or
    what counts in its place. With `by_identity`, an object that cannot be read counts by its
    identity; without, it raises `Unreadable`, and digests are the same in every process.

`reader.node(node)`, `reader.function(function)`, `reader.value(value, label, files=False)`
    Each gives a `Fingerprint`. A reader remembers code, and the globals that code reads, as it
    first saw them; it never remembers a value. With `files`, a string that names a file or a folder
    also counts by what is there, as a `Path` always does: pass it for inputs and config. With
    `names_only=True` no file is looked at: pass it for what a resource is made from. With
    `files="likely"`, for what a node made, only a string with a suffix or a separator is looked
    up, and only a regular file counts.

`Fingerprint`
    `digest` is 16 bytes. `parts` maps labels such as "helper `_clean`" to 16 bytes each; they only
    explain a difference, and hold no content. `libraries` has the import names of the installed
    libraries that were named, without the standard library, Hamilton and this package. Their
    versions are no part of the digest: `library_versions(names)` gives them.

`reading.Reading(reader, node, met)`
    Has the node's `fingerprint`, and can tell quickly whether that must be taken again.

`Unreadable`
    A `TypeError` with `path` ("global `CLIENT`._pool[0]") and `reason`. Its message has both, and
    the caller adds the node and the way out.

`recipes` keeps the parts themselves, `past` says how they stood as a scope opened, and `comparison`
holds that against the present, leaving out the counters and logs that the dataflow's own code
changes. They serve `within=`. `checksums` spares a second reading of data that has not changed.

Digests are stored on disk. A change to how anything is read makes every stored result a miss.
"""

from sdax_hamilton._fingerprint.digests import Fingerprint, Unreadable, combine, differences
from sdax_hamilton._fingerprint.installed import library_versions
from sdax_hamilton._fingerprint.reader import Reader

__all__ = ["Fingerprint", "Reader", "Unreadable", "combine", "differences", "library_versions"]
