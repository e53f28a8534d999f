import pytest

from gateway.routing.classifier.labelled import Labelled, Outcome, read_labelled, read_outcomes

EXPECTED = [Labelled("Hello, 你好", "chat"), Labelled("Draw\na cat", "image_generation")]


def saved(tmp_path, content, name="prompts.csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    "content",
    [
        'text,task\n"Hello, 你好",chat\n"Draw\na cat",image_generation\n',
        '\ufeffText;Task\r\nHello, 你好;Chat\r\n;\r\n"Draw\r\na cat";Image generation\r\n',
        'May\n\nid\ttask\ttext\n1\tchat\tHello, 你好\n2\timage-generation\t"Draw\na cat"',
        'sep=;\ntext;task;;\nHello, 你好; chat ;;\ntext;task;;\n"Draw\na cat";image_generation;;\n',
        '{"text": "Hello, 你好", "task": "chat"}\n\n'
        '{"text": "Draw\\na cat", "task": "image_generation"}',
    ],
)
def test_files_read_alike_however_they_were_saved(tmp_path, content):
    assert read_labelled(saved(tmp_path, content)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('text,task\n"a\nb",chat\nhi,summarise\n', "line 4: unknown task .* mean 'summarize'"),
        ("text,task\nhi\n", "line 2: `task` is missing"),
        ("text,task\n,chat\n", "line 2: `text` must hold the prompt"),
        ("text,task\nhi, there,chat\n", "line 2: .*more cells than the header"),
        ('text,task\n"hi,chat\nyo,chat\n', "line 2: bad CSV"),
        ("prompt,label\nhi,chat\n", "no header row with the columns text, task"),
        ("text,task,task\nhi,chat,code\n", "two columns are named task"),
        ("text,task\n", "holds no prompts"),
        ('{"text": "hi", "task": "chat"}\n{"text": \n', "line 2: not a JSON object"),
        ('{"text": 5, "task": "chat"}', "line 1: `text` must hold the prompt"),
        ("text,task\n你好,chat\n".encode("gbk"), "not all UTF-8 text; save it as UTF-8"),
    ],
)
def test_a_bad_row_is_named(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read_labelled(saved(tmp_path, content))


def test_a_prompt_may_be_longer_than_the_csv_modules_default_limit(tmp_path):
    (row,) = read_labelled(saved(tmp_path, f"text,task\n{'x' * 200_000},chat\n"))
    assert len(row.text) == 200_000


def test_outcomes_are_ones_and_zeros(tmp_path):
    assert read_outcomes(saved(tmp_path, "text,weak,strong\nq,FALSE,1\n")) == [Outcome("q", 0, 1)]
    with pytest.raises(ValueError, match="line 2: `weak` must be 1 or 0"):
        read_outcomes(saved(tmp_path, "text,weak,strong\nq,maybe,1\n"))
