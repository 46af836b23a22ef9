use super::*;

/// Each row as `words|label`.
fn rows_with(columns: &ColumnNames, text: &str) -> Result<Vec<String>> {
    let rows = parse(&Source::decode("f", text.as_bytes())?, columns)?;
    let shown = |row: LabelledText| format!("{}|{}", row.words.join(" "), row.label);
    Ok(rows.into_iter().map(shown).collect())
}

fn rows(text: &str) -> Vec<String> {
    rows_with(&ColumnNames::default(), text).unwrap()
}

fn error_of(text: &str) -> String {
    let error = rows_with(&ColumnNames::default(), text).unwrap_err();
    error.to_string()
}

#[test]
fn every_dialect_gives_the_same_rows() {
    for text in [
        "text,category\n\"a, b\",x\nc,y",
        "\u{feff}Text;Label\r\na, b;x\r\nc;y\r\n",
        "INTENT\tid\tUtterance\nx\t1\ta, b\ny\t2\tc\n",
        "text | class\na, b | x\nc | y\n",
        "sep=,\nMy \"data\n\n\"text\",\"label\"\n\"a,\nb\",\"x\"\n\"c\",\"y\"\n",
        "text,label\n\n\"a, b\",x,,\n,\n#note\n# one, two, three\ntext,label\nc,y\n\n",
        "# id, label, text\ntext,label,id\n\"a, b\",x,1\n  # note\n# note,,\nc,y,2",
        "text,label,,\n\"a, b\",x,,\n# note,,,\ntext,label\nc,y",
        ",text,label\n0,\"a, b\",x\n1,c,y",
        "# id,text,label\n1,\"a, b\",x\n2,c,y",
        "text,label\n\"a, b\",x\nText, LABEL\nc,y",
        "\"label\"; \"text\"\nx; \"a, b\"\n \"y\"; c",
        "id, text, label, notes\n1, \"a, b\", x, \n2,  \"c\" , y, n",
        "text,label\n\"a, b\" ,x\nc,y",
        // Markdown, and what psql prints.
        "```\n| text | label |\n|:-|-:|\n| a, b | x |\n| c | y |\n```\n",
        "text|label\n---|---\na, b|x\n===|===\nc|y",
        " text | label\n------+------\n a, b | x\n c    | y",
        // Invisible characters.
        "text\u{200b},label\n\"a, b\",\u{200e}x\u{200b}\n\u{200b}\nc\u{200b},y\u{1a}",
        "text,label\n\"a, b\",x\u{200d}\u{1a}\n\u{1a}\nc,y\u{ad}\n\u{1a}",
        // Notes in a column with no name, and notes that are left out.
        "sentence,label,\n\"a, b\",x,\nc,y,check this",
        "sentence,label,,\n\"a, b\",x, unsure,\nc,y,,see above",
        "text,label,notes\n\"a, b\",x\nc,y,n",
    ] {
        assert_eq!(rows(text), ["a , b|x", "c|y"], "{text:?}");
    }
}

#[test]
fn quotes_and_hash_marks_can_be_text() {
    assert_eq!(rows("text,label\n\"a \"\"b\"\"\nc\",x"), ["a \" b \" c|x"]);
    assert_eq!(rows("text,label\n#a,x\n\"# b\",y"), ["# a|x", "# b|y"]);
}

#[test]
fn quotes_that_enclose_only_part_of_a_text_stay_in_it() {
    let rows = rows("text\tlabel\n\"a\" b\t\"x\"\nc \"d\"\ty");
    assert_eq!(rows, ["\" a \" b|x", "c \" d \"|y"]);
}

#[test]
fn a_quoted_text_may_have_commas_and_line_breaks() {
    assert_eq!(rows("text,label\n\"a,b\nc, d\ne\",x"), ["a,b c , d e|x"]);
    assert_eq!(rows("text\tlabel\n\"a\nb\"\tx"), ["a b|x"]);
    assert_eq!(rows("label|text|id\nx|\"a\nb\"|1"), ["a b|x"]);
}

#[test]
fn a_short_row_is_read_if_its_label_shows_what_is_left_out() {
    assert_eq!(rows("id,text,label,notes\n1,a,x,n\n2,b,x"), ["a|x", "b|x"]);
}

#[test]
fn a_short_row_is_read_if_it_starts_with_its_id() {
    let under_header = |body| rows(&format!("id,text,label,notes\n{body}"));
    assert_eq!(under_header("1,a,x\nq-2,b,y"), ["a|x", "b|y"]);
    assert_eq!(under_header("1,a,x,n\n2,b,y"), ["a|x", "b|y"]);
    assert_eq!(under_header("0,a,1,n\n1,b,0"), ["a|1", "b|0"]);
}

#[test]
fn labels_are_read_as_they_look() {
    assert_eq!(
        rows("text,label\na,my\u{a0} card \n---,-"),
        ["a|my card", "---|-"]
    );
}

#[test]
fn rows_that_could_be_read_two_ways_are_refused() {
    let swallowed = "f:2: the quotes from here to line 4 enclose";
    let comment = "f:3: this could be a comment or a row";
    for (text, expected) in [
        ("text\tlabel\n\"a\tx\nb\ty\nc\"\tz", swallowed),
        ("label|text\nx|\"a\ny|b\nz|c\"", swallowed),
        ("text,label\n\"a,x\nb,y\nc\",z\nd,x", swallowed),
        (
            "id,text,label,notes\nbye,b,y",
            "f:2: expected 4 fields, found 3",
        ),
        (
            "id,text,label,notes\n1,a,b,\n2,a,y,\nbye,b,y",
            "f:4: expected 4 fields, found 3",
        ),
        (
            "id,text,label,notes\n1,a,x,\n24/7,x,n",
            "f:3: expected 4 fields, found 3",
        ),
        (
            "id,label,text,notes\n1,hello,n",
            "f:2: expected 4 fields, found 3",
        ),
        (
            "text,label,notes\na,x,n\nx,n",
            "f:3: expected 3 fields, found 2",
        ),
        ("text,label,notes\nb,c,\n# of transfers allowed?,a", comment),
        ("text,label\nb,a\n# of cards, please,a", comment),
        (
            "text,label,notes\na,x,\nmy, card,x",
            "f:3: the text seems to run into",
        ),
        (
            "label,text,notes\nx,my, card,",
            "f:2: the text seems to run into",
        ),
        (
            "text,label,\na,x,\n1,000,x",
            "f:3: expected 2 fields, found 3; a text that",
        ),
        (
            "|text|label|\n|a \\| b|x|",
            "f:2: expected 3 fields, found 4; a text that",
        ),
        (
            "text,label\n\"a, \"b\" c\",x",
            "f:2: a quote ends in the middle",
        ),
        ("label,text\nx,\"a", "f:2: a quote opens here"),
        (
            "text,label\na,\u{1b}[1mx",
            "f:2: the label \"\\u{1b}[1mx\" holds the control",
        ),
    ] {
        let error = error_of(text);
        assert!(error.starts_with(expected), "{text:?} gave {error:?}");
    }
}

#[test]
fn flags_name_other_columns() {
    let columns = ColumnNames {
        text_column: Some("message".into()),
        label_column: Some("Intent".into()),
    };
    let rows = rows_with(&columns, "Message,label,intent\na,0,x").unwrap();
    assert_eq!(rows, ["a|x"]);
}

#[test]
fn errors_give_the_line_and_cause() {
    let long_text = format!("text,label\n{},x", "a ".repeat(5000));
    for (text, expected) in [
        ("a,x\nb,y", "f:1: expected a header with a text column"),
        (
            "\ntext,label,intent\na,0,x",
            "f:2: several columns could be the label",
        ),
        ("text,label", "f: has no rows under its header"),
        (
            "text,label\n\"a\nb\",x\n\n\nc",
            "f:6: expected 2 fields, found 1",
        ),
        (
            "text,label\na, b,x",
            "f:2: expected 2 fields, found 3; a text that",
        ),
        (
            "text,label,\na,x,\nmy, card,card",
            "f:3: expected 2 fields, found 3; a text that",
        ),
        (
            "text,label, ,\nmy, card,card,,",
            "f:2: expected 2 fields, found 3; a text that",
        ),
        (
            "text,label,\n# one, two,",
            "f:2: this could be a comment or a row",
        ),
        ("text,label\n ,x", "f:2: the text is empty"),
        ("text,label\na,", "f:2: the label is empty"),
        ("label,text\nx,\"a\ny,b\n", "f:2: a quote opens here"),
        ("label,text\nx,\"a\ny,\"b\"\n", "f:2: a quote opens here"),
        (
            "text,label\n# one, two",
            "f:2: this could be a comment or a row",
        ),
        (
            "text,label\na,x\nlabel,text\ny,b",
            "f:3: this header has the columns of the one on line 1",
        ),
        (&long_text, "f:2: more than the limit of 4096 words"),
    ] {
        let error = error_of(text);
        assert!(error.starts_with(expected), "{text:?} gave {error:?}");
    }
}
