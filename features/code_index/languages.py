"""The languages that the index knows: their files, their grammars, and what counts as a definition in each."""

from dataclasses import dataclass
from pathlib import PurePosixPath


@dataclass(frozen=True)
class Language:
    name: str
    suffixes: str
    grammar: str
    """The function that gives it, as `module:name`."""
    query: str
    """Each pattern captures a `name`, and the whole definition under its kind; some an `owner` too."""


def _named(**nodes: str) -> str:
    """Patterns for the nodes, by kind, that have a `name` field."""
    return " ".join(f"({node} name: (_) @name) @{kind}" for kind, names in nodes.items() for node in names.split())


_SCRIPT = (
    _named(function="function_declaration generator_function_declaration", method="method_definition")
    + " (class_declaration name: (_) @name) @class"
    + " (variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)]) @function"
    + " (export_statement (lexical_declaration (variable_declarator name: (identifier) @name) @constant))"
)
_TYPED_SCRIPT = f"{_SCRIPT} " + _named(
    interface="interface_declaration",
    type="type_alias_declaration",
    enum="enum_declaration",
    module="internal_module",
    method="method_signature abstract_method_signature",
    **{"class": "abstract_class_declaration"},
)
_C = """
(function_definition declarator: [
  (function_declarator declarator: (_) @name)
  (_ (function_declarator declarator: (_) @name))
  (_ (_ (function_declarator declarator: (_) @name)))]) @function
(struct_specifier name: (_) @name body: (_)) @struct
(union_specifier name: (_) @name body: (_)) @struct
(enum_specifier name: (_) @name body: (_)) @enum
(type_definition declarator: (type_identifier) @name) @type
""" + _named(macro="preproc_def preproc_function_def")
_OBJECTS = {"class": "class_declaration", "interface": "interface_declaration", "enum": "enum_declaration"}

LANGUAGES = [
    Language(
        "Python",
        ".py .pyi",
        "tree_sitter_python:language",
        _named(function="function_definition", **{"class": "class_definition"})
        + " (module (expression_statement (assignment left: (identifier) @name) @constant))",
    ),
    Language("JavaScript", ".js .jsx .mjs .cjs", "tree_sitter_javascript:language", _SCRIPT),
    Language("TypeScript", ".ts .mts .cts", "tree_sitter_typescript:language_typescript", _TYPED_SCRIPT),
    Language("TypeScript", ".tsx", "tree_sitter_typescript:language_tsx", _TYPED_SCRIPT),
    Language(
        "Go",
        ".go",
        "tree_sitter_go:language",
        _named(function="function_declaration", type="type_spec type_alias")
        + " (method_declaration receiver: (_ (_ type: (_) @owner)) name: (_) @name) @method"
        + " (const_spec name: (identifier) @name) @constant",
    ),
    Language(
        "Rust",
        ".rs",
        "tree_sitter_rust:language",
        _named(
            function="function_item function_signature_item",
            struct="struct_item union_item",
            enum="enum_item",
            interface="trait_item",
            type="type_item",
            module="mod_item",
            macro="macro_definition",
            constant="const_item static_item",
        )
        + " (impl_item type: [(type_identifier) @name (generic_type type: (_) @name)]) @impl",
    ),
    Language(
        "Java",
        ".java",
        "tree_sitter_java:language",
        _named(method="method_declaration constructor_declaration", struct="record_declaration", **_OBJECTS),
    ),
    Language("C", ".c", "tree_sitter_c:language", _C),
    Language(
        "C++",
        ".h .cc .cpp .cxx .hh .hpp .hxx",
        "tree_sitter_cpp:language",
        f"{_C} (class_specifier name: (_) @name body: (_)) @class "
        + _named(module="namespace_definition", type="alias_declaration"),
    ),
    Language(
        "C#",
        ".cs",
        "tree_sitter_c_sharp:language",
        _named(
            method="method_declaration constructor_declaration",
            struct="struct_declaration record_declaration",
            module="namespace_declaration",
            property="property_declaration",
            **_OBJECTS,
        ),
    ),
    Language(
        "Ruby",
        ".rb .rake",
        "tree_sitter_ruby:language",
        _named(method="method singleton_method", module="module", **{"class": "class"}),
    ),
    Language(
        "PHP",
        ".php",
        "tree_sitter_php:language_php",
        _named(function="function_definition", method="method_declaration", module="trait_declaration", **_OBJECTS),
    ),
]
_BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes.split()}


def language_of(path: str) -> Language | None:
    return _BY_SUFFIX.get(PurePosixPath(path).suffix.lower())
