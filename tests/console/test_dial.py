def test_the_dial_shows_what_a_setting_costs_and_saves_it(tab, gate, user, provider):
    best = gate.get("/fits/auto/curve")["steps"][-1]
    tab.show("routes/auto")
    tab.sees("Predicted for 12 example prompts")

    tab.field("Quality dial").press("End")

    tab.sees(f"${best['cost_usd'] * 1000:.2f}", within="Dial")
    assert tab.writes == []
    tab.press("Save the dial")
    tab.sees("1, as set")
    user.chat()
    assert provider.models == ["flagship"]


def test_the_dial_is_not_saved_over_anothers_change(tab, gate):
    tab.show("routes/auto")
    gate.change("PUT", "/routes/auto", {"quality": 0.2})
    tab.field("Quality dial").press("End")

    tab.press("Save the dial")

    tab.sees("auto was changed after you read it")
    tab.sees("0.2, as set")
