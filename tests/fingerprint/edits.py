"""Modules with a function `f`. In each, `«before|after»` marks one edit."""

import re
import textwrap

SEEN = {
    "constant": "def f(): return «1|2»",
    "type of a constant": "def f(): return «1|1.0»",
    "string": "def f(): return '«a|b»'",
    "operator": "def f(a, b): return a «+|-» b",
    "comparison": "def f(a, b): return a «<|<=» b",
    "operands": "def f(a, b): return «a - b|b - a»",
    "parameters": "def f(«a, b|b, a»): return a - b",
    "keyword": "def f(a): return dict(«x|y»=a)",
    "format": "def f(a): return f'{a«!r|!s»}'",
    "slice": "def f(a): return a[«1|2»:]",
    "set": "def f(a): return a in {'x', 'y', '«z|w»'}",
    "call or attribute": "def f(a): return «a.b(a)|a(a.b)»",
    "indentation": "def f(a):\n  for x in a:\n    print(x)\n«  |    »print(a)",
    "try": "def f(a):\n«  a()\n  try:\n|  try:\n    a()\n»    a()\n  except OSError: pass",
    "async": "«|async »def f(): return 1",
    "comprehension": "K = «1|2»\ndef f(a): return [[x * K for x in y] for y in a]",
    "inner function": "def f():\n  def g(): return «1|2»\n  return g",
    "inner class": "K = «1|2»\ndef f():\n  class C: k = K\n  return C",
    "default": "def f(a=«1|2»): return a",
    "keyword default": "def f(*, a=«1|2»): return a",
    "global": "K = {'a': [«1|2»]}\ndef f(): return K",
    "shadowed builtin": "«|max = min»\ndef f(a): return max(a)",
    "library alias": "from math import «sin|cos» as g\ndef f(): return g(1)",
    "module alias": "import «json|pickle» as m\ndef f(): return m.dumps(1)",
    "helper's helper": "def h(): return «1|2»\ndef g(): return h()\ndef f(): return g()",
    "recursion": "def g(n): return f(n - «1|2»)\ndef f(n): return n and g(n)",
    "closure": "def make(k): return lambda: k\nf = make(«1|2»)",
    "which closure": "def m(k): return lambda: k\na, b = m(1), m(2)\nT = [a, b, «a|b»]\n"
    "def f(): return T",
    "table of helpers": "def g(): return «1|2»\nT = {'g': g}\ndef f(): return T['g']()",
    "partial": "g = functools.partial(max, «1|2»)\ndef f(): return g(0)",
    "cached helper": "@functools.cache\ndef g(): return «1|2»\ndef f(): return g()",
    "context manager": "@contextlib.contextmanager\ndef f(): yield «1|2»",
    "dispatch": "@functools.singledispatch\ndef g(x): pass\n@g.register\n"
    "def _(x: int): return «1|2»\ndef f(): return g(1)",
    "decorator's argument": "def by(k): return lambda g: functools.wraps(g)(lambda: g() * k)\n"
    "@by(«1|2»)\ndef f(): return 1",
    "decorator class": "class By:\n  def __init__(s, g): functools.update_wrapper(s, g)\n"
    "  def __call__(s): return s.__wrapped__()\n@By\ndef g(): return «1|2»\ndef f(): return g()",
    "function's attribute": "def f(): return f.k\nf.k = «1|2»",
    "method": "class C:\n  def m(self): return «1|2»\ndef f(): return C().m()",
    "base class": "class B:\n  def m(self): return «1|2»\nclass C(B):\n"
    "  def m(self): return super().m()\ndef f(): return C().m()",
    "property": "class C:\n  @property\n  def m(self): return «1|2»\ndef f(): return C().m",
    "cached property": "class C:\n  @functools.cached_property\n  def m(self): return «1|2»\n"
    "def f(): return C().m",
    "static method": "class C:\n  @staticmethod\n  def m(): return «1|2»\ndef f(): return C.m()",
    "class attribute": "class C: k = «1|2»\ndef f(): return C.k",
    "metaclass": "class M(type): k = «1|2»\nclass C(metaclass=M): pass\ndef f(): return C.k",
    "abstract class": "class C(abc.ABC):\n  @abc.abstractmethod\n  def m(self): return «1|2»\n"
    "def f(c: C): return c.m()",
    "protocol": "class C(typing.Protocol):\n  k: «int|str»\ndef f(c: C): return c.k",
    "generic": "T = typing.TypeVar('T')\nclass C(typing.Generic[T]): k = «1|2»\n"
    "def f(c: C[int]): return c.k",
    "instance": "class C: pass\nc = C()\nc.k = «1|2»\ndef f(): return c.k",
    "attribute that pickle drops": "import collections\nclass C(collections.Counter): pass\n"
    "c = C()\nc.k = «1|2»\ndef f(): return c.k",
    "bound method": "class C:\n  def m(self): return self.k\nc = C()\nc.k = «1|2»\nf = c.m",
    "annotation": "class C:\n  def m(self): return «1|2»\ndef f(c: list[C] | None): return c",
    "quoted annotation": "def f(c: list['C']): return c\nclass C:\n  def m(self): return «1|2»",
    "undefined annotation": "def f(c: 'Unknown'): return «1|2»",
    "alias": "class C: k = «1|2»\nCs = dict[str, C]\ndef f(c: Cs): return c",
    "dataclass": "@dataclasses.dataclass\nclass C:\n  k: int = «1|2»\ndef f(): return C()",
    "dataclass option": "@dataclasses.dataclass(«order|frozen»=True)\nclass C:\n  k: int\n"
    "def f(): return C(1)",
    "field option": "@dataclasses.dataclass\nclass C:\n"
    "  k: int = dataclasses.field(«compare|repr»=False)\ndef f(): return C(1)",
    "dataclass method": "@dataclasses.dataclass\nclass C:\n  k: int\n"
    "  def __post_init__(self): self.k = «1|2»\ndef f(): return C(1)",
    "factory": "@dataclasses.dataclass(slots=True)\nclass C:\n"
    "  k: list = dataclasses.field(default_factory=lambda: [«1|2»])\ndef f(): return C()",
    "made dataclass": "C = dataclasses.make_dataclass('C', ['«a|b»'])\ndef f(): return C(1)",
    "named tuple": "class C(typing.NamedTuple):\n  k: int = «1|2»\ndef f(): return C()",
    "typed dict": "class C(typing.TypedDict):\n  «a|b»: int\ndef f() -> C: return {}",
    "enum": "class C(enum.Enum):\n  A = 0\n  B = «1|2»\ndef f(): return list(C)",
    "enum's extras": "class C(enum.Enum):\n  A = 0, '«a|b»'\n  def __new__(cls, code, label):\n"
    "    m = object.__new__(cls)\n    m._value_, m.label = code, label\n    return m\n"
    "def f(): return C.A.label",
    "context variable": "import contextvars\nV = contextvars.ContextVar('v', default=«1|2»)\n"
    "def f(): return V.get()",
    "its value": "import contextvars\nV = contextvars.ContextVar('v')\nV.set(«1|2»)\n"
    "def f(): return V.get()",
    "sys.modules": "import sys\ndef g(): return «1|2»\n"
    "def f(name): return getattr(sys.modules[__name__], name)()",
    "pattern": "P = re.compile('«a|b»')\ndef f(): return P.match('a')",
    "sentinel, lock": "NO, LOCK = object(), threading.Lock()\nlog = logging.getLogger(__name__)\n"
    "def f(a=NO):\n  with LOCK: log.info(«1|2»)",
    "globals()": "def g(): return «1|2»\ndef f(): return globals()['g']()",
    "query": "LIMIT = «1|2»\ndef f(frame): return frame.query('a > @LIMIT')",
}

SEEN_WITH_LIBRARIES = {
    "pydantic field": "import pydantic\nclass C(pydantic.BaseModel):\n"
    "  k: int = pydantic.Field(1, description='«a|b»')\ndef f(): return C()",
    "pydantic nested": "import pydantic\nclass D(pydantic.BaseModel):\n  k: int = «1|2»\n"
    "class C(pydantic.BaseModel):\n  d: list[D]\ndef f(): return C",
    "pydantic validator": "import pydantic\nclass C(pydantic.BaseModel):\n  a: int\n  b: int\n"
    "  @pydantic.field_validator('«a|b»')\n  def v(cls, x): return x\ndef f(): return C",
    "pydantic docstring": "import pydantic\nclass C(pydantic.BaseModel):\n  '«a|b»'\n"
    "def f(): return C.model_json_schema()",
    "pydantic dataclass": "import pydantic\n@pydantic.dataclasses.dataclass\nclass C:\n"
    "  k: int = «1|2»\ndef f(): return C()",
    "attrs": "import attrs\n@attrs.define\nclass C:\n  k: int = «1|2»\ndef f(): return C()",
    "frame": "import pandas\nT = pandas.DataFrame({'«a|b»': [1]})\ndef f(): return T",
    "frompyfunc": "import numpy\ng = numpy.frompyfunc(lambda x: «1|2», 1, 1)\ndef f(): return g(1)",
    "vectorize": "import numpy\n@numpy.vectorize\ndef g(x): return «1|2»\ndef f(): return g(1)",
}

UNSEEN = {
    "comment": "def f():\n«|  # Why.\n\n»  return 1",
    "docstring": "def f(a):\n«|  'Why.'\n»  a(None, 'x')",
    "other docstring": "def f(a):\n  '«x|y»'\n  return 'x'",
    "class docstring": "class C:\n«|  'Why.'\n»  def m(self): pass\ndef f(): return C",
    "inner docstrings": "def f():\n  class C:\n«|    'Why.'\n»    def m(self):\n"
    "«|      'Why.'\n»      return 1\n  return C",
    "dataclass docstring": "@dataclasses.dataclass\nclass C:\n«|  'Why.'\n»  k: int\nf = lambda: C",
    "line numbers": "«|\n\n\n»def f():\n  class C: pass\n  return lambda: C",
    "line breaks": "def f(a, b):\n  try:«|\n   » c = max(a,«|\n» b)\n  finally: pass\n  return c",
    "import in another cell": "«import math|math = __import__('math')»\nf = lambda: math.sin(1)",
    "unused global": "K = «1|2»\ndef g(): return K\ndef f(K): return K",
    "attribute with a global's name": "k = «1|2»\ndef f(a): return a.k",
    "policy": "@execution(retries=«1|2»)\ndef f(): return 1",
    "use of a class": "@dataclasses.dataclass\nclass C:\n  k: int\nclass D: pass\n"
    "«|copy.copy(C(1)), D.__annotations__»\ndef f(): return C, D",
    "use of a flag": "R = enum.Flag('R', 'a b')\n«|~R.a, R(3)»\ndef f(): return R",
    "use of a cache": "@functools.cache\ndef g(): return 1\n«|g()»\ndef f(): return g()",
    "an old copy of a class": "class C: pass\nc = C()\n«|class C: pass»\ndef f(): return C, c",
}

IMPORTS = "import abc, copy, dataclasses, enum, functools, logging, re, threading, typing\n"


def versions(source):
    """The source before and after its edit."""
    marked = re.compile(r"«(.*?)\|(.*?)»", re.DOTALL)
    return [IMPORTS + marked.sub(side, textwrap.dedent(source)) for side in (r"\1", r"\2")]
