"""The thirty tools of the benchmark's coding agent, each with a description and a schema."""


def _text(description, **more):
    return {"type": "string", "description": description, **more}


def _count(description, most):
    return {"type": "integer", "description": description, "minimum": 0, "maximum": most}


def _flag(description):
    return {"type": "boolean", "description": description, "default": False}


def _list(description, items):
    return {"type": "array", "description": description, "items": items}


def _object(required, /, **optional):
    return {
        "type": "object",
        "properties": required | optional,
        "required": list(required),
        "additionalProperties": False,
    }


PATH = {"path": _text("The file's absolute path. A relative path is refused, as is a folder.")}
FOLDER = _text("The folder to work in. Leave it out to use the root of the workspace.")
JOB = {"job": _text("The id that run_command gave when the job began.", pattern="^job_[0-9]+$")}
REPOSITORY = {"repository": _text("The owner and name, with a slash between, such as acme/shop.")}
NUMBER = REPOSITORY | {"number": _count("The number that is shown in its address.", 10**7)}
BODY = {"body": _text("The text, in Markdown. Others will read it without this conversation.")}
URL = {"url": _text("The whole address, with its scheme. Redirects are followed.", format="uri")}
PLACE = PATH | {
    "line": _count("The line of the symbol, counted from one as read_file shows it.", 10**6),
    "column": _count("Any column within the symbol's name, counted from one.", 10**4),
}
CHANGE = {
    "old": _text("The text to replace, with its indentation and without line numbers."),
    "new": _text("The text to put in its place. An empty string deletes the old text."),
}
PAGING = {
    "limit": _count("The most results to return. Ask for few, and narrow the query.", 500),
    "cursor": {
        "anyOf": [{"type": "string"}, {"type": "null"}],
        "description": "The cursor at the end of the last page, or null for the first page.",
    },
}
TIMEOUT = _count("Seconds to wait before it is stopped. The default is two minutes.", 3_600)
LABELS = _list("Labels that already exist in the repository.", {"type": "string"})
TASK = {
    "title": _text("What is to be done, in the imperative."),
    "state": _text("Only one task may be active.", enum=["waiting", "active", "done"]),
}

READS = (
    "It changes nothing, so it needs no approval, and several such calls may be made at once. "
    "A result of over 30,000 characters is cut short, and says how to ask for the rest."
)
WRITES = (
    "It changes the workspace, so the user may be asked to approve it. If they refuse, do not "
    "try another way to the same end: ask what they would like.\n\nMake one such call at a time."
)
PUBLISHES = (
    "Other people see the result at once, and it cannot be taken back. Use it only when the user "
    "has asked for it, and never include a secret or a path of this machine."
)

# Each row has the name, what it does, its kind's warning, and its schema.
_TOOLS = [
    (
        "read_file",
        "Read a text file, with a number before each line. Up to 2,000 lines are returned; for a "
        "longer file, search first and then read the part that matters.",
        READS,
        _object(PATH, offset=_count("The first line to read.", 10**6), limit=PAGING["limit"]),
    ),
    (
        "search",
        "Search the contents of files with a regular expression. Ignored and binary files are "
        'left out. Escape brackets that are meant as they stand, as in "total\\(".',
        READS,
        _object(
            {"pattern": _text("The regular expression. It is matched against one line at a time.")},
            folder=FOLDER,
            show=_text("What to return of each match.", enum=["lines", "files", "counts"]),
            context=_count("How many lines to show before and after each match.", 50),
            ignore_case=_flag("Whether capitals and small letters match each other."),
            **PAGING,
        ),
    ),
    (
        "run_command",
        "Run a command in a new shell, and return its output and exit code. Variables and the "
        "folder do not carry over. Nothing can be typed in, so pass the flags that skip questions.",
        WRITES,
        _object(
            {"command": _text("The command line. Quote any path that has a space in it.")},
            folder=FOLDER,
            timeout=TIMEOUT,
            background=_flag("Return a job's id at once, and leave the command running."),
        ),
    ),
    (
        "edit_file",
        "Replace one piece of a file that you have read. It fails unless the old text occurs "
        "exactly once, so include enough of the lines around it.",
        WRITES,
        _object(PATH | CHANGE, everywhere=_flag("Replace every occurrence of the old text.")),
    ),
    (
        "edit_many",
        "Make several replacements in one file, in order. If one fails, none is kept.",
        WRITES,
        _object(PATH | {"changes": _list("Each sees the result of the last.", _object(CHANGE))}),
    ),
    (
        "write_file",
        "Create a file, or replace the whole of one. Missing folders are made on the way.",
        WRITES,
        _object(PATH | {"content": _text("All of the file's text, ending in a new line.")}),
    ),
    (
        "move_file",
        "Move or rename a file. Imports that name it are not updated.",
        WRITES,
        _object(PATH | {"to": _text("The new absolute path, where nothing may exist yet.")}),
    ),
    ("delete_file", "Delete one file, and keep a copy until the end.", WRITES, _object(PATH)),
    (
        "list_folder",
        "List the files and folders below a folder, with their sizes.",
        READS,
        _object({}, folder=FOLDER, depth=_count("How many levels to go down.", 8), **PAGING),
    ),
    (
        "find_files",
        "Find files by name. The most recently changed come first.",
        READS,
        _object({"glob": _text("A pattern such as src/**/test_*.py.")}, folder=FOLDER, **PAGING),
    ),
    ("job_output", "Read what a job has printed since the last look.", READS, _object(JOB)),
    ("stop_job", "Stop a job, together with the processes that it began.", WRITES, _object(JOB)),
    (
        "run_tests",
        "Run the project's tests, and return a summary with the traceback of each failure.",
        WRITES,
        _object({}, only=_list("Files or test ids.", {"type": "string"}), timeout=TIMEOUT),
    ),
    ("diagnostics", "List the type checker's errors for a file.", READS, _object(PATH, **PAGING)),
    ("find_definition", "Show where a symbol is defined, with its type.", READS, _object(PLACE)),
    ("find_references", "List every use of a symbol.", READS, _object(PLACE, **PAGING)),
    (
        "rename_symbol",
        "Rename a symbol wherever it is used. Comments and strings are left as they are.",
        WRITES,
        _object(PLACE | {"name": _text("The new name.", pattern="^[A-Za-z_][A-Za-z0-9_]*$")}),
    ),
    (
        "git_diff",
        "Show what has changed in the workspace, as a unified diff.",
        READS,
        _object({}, against=_text("A commit or a branch. The default is HEAD."), folder=FOLDER),
    ),
    ("git_log", "List the commits that changed a file.", READS, _object(PATH, **PAGING)),
    (
        "git_commit",
        "Commit the named files. The repository's hooks run, and may refuse the commit.",
        WRITES,
        _object(BODY | {"paths": _list("The files to commit.", PATH["path"])}),
    ),
    (
        "plan",
        "Replace the list of tasks that the user sees. Use it for work of three steps or more.",
        WRITES,
        _object({"tasks": _list("The whole list, in order.", _object(TASK))}),
    ),
    (
        "delegate",
        "Give a task to another agent, which sees nothing of this conversation and reports once.",
        WRITES,
        _object(BODY, role=_text("What it may do.", enum=["explore", "review", "implement"])),
    ),
    (
        "ask_user",
        "Ask the user a question that the code cannot answer, and wait for the reply.",
        READS,
        _object(BODY, choices=_list("Likely answers, the best first.", {"type": "string"})),
    ),
    ("fetch_page", "Fetch a web page as Markdown.", READS, _object(URL, timeout=TIMEOUT)),
    (
        "search_web",
        "Search the web, and return the title, address and an excerpt of each result.",
        READS,
        _object({"query": _text("A few keywords.", minLength=2, maxLength=400)}, **PAGING),
    ),
    ("get_issue", "Read an issue with its comments.", READS, _object(NUMBER, **PAGING)),
    (
        "list_issues",
        "List a repository's issues, the newest first.",
        READS,
        _object(REPOSITORY, state=_text("Which.", enum=["open", "closed"]), labels=LABELS),
    ),
    ("comment", "Comment on an issue or a pull request.", PUBLISHES, _object(NUMBER | BODY)),
    (
        "open_pull_request",
        "Push the current branch, and open a pull request for it.",
        PUBLISHES,
        _object(REPOSITORY | BODY, draft=_flag("Open it as a draft."), labels=LABELS),
    ),
    (
        "review_pull_request",
        "Review a pull request, with remarks on single lines.",
        PUBLISHES,
        _object(NUMBER | BODY, remarks=_list("One for each finding.", _object(PLACE | BODY))),
    ),
]

TOOLS = [
    {"name": name, "description": f"{job}\n\n{warning}", "parameters": schema}
    for name, job, warning, schema in _TOOLS
]
