from tidprof.profile.findings import MAX_NOTES, Findings


def test_the_first_note_of_each_kind_of_problem_is_kept_however_many_came_before():
    findings = Findings()
    for number in range(2 * MAX_NOTES):
        findings.problem("unreadable_module", f"module {number}")
    findings.problem("history_write_failed", "Cannot write the history")

    assert findings.notes[MAX_NOTES:] == ["Cannot write the history"]
