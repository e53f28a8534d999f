from gateway.routing.classifier.word_list import WordList

GROUPS = [("大海 sea море 바다 océan", 1), ("dog собака いぬ ζώο", 2)]


def test_a_script_s_words_are_added_when_a_text_first_has_it():
    table = {}
    words = WordList(GROUPS, table)
    always = {"sea": 1, "océan": 1, "dog": 2, "ζώο": 2}

    words.add_scripts_of("“it’s a café” 🙂")
    assert table == always
    words.add_scripts_of("what is да?")
    assert table == always | {"море": 1, "собака": 2}
    words.add_scripts_of("네")
    assert table == {word: row for text, row in GROUPS for word in text.split()}
