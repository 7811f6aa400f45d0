use super::*;

const SHEET: &str = "hostname,owner,depends_on,notes\n\
                     web1,ops team,db1,patch tonight\n\
                     web2,web team,db1,do not touch mac1\n";

fn read(text: &str, column: Option<&str>) -> Result<String, ListError> {
    let ids = [
        "web1", "web2", "db1", "mac1", "db#1", "old web1", "a,db1", "x\ty",
    ];
    let keys = Keys {
        accepted: ids.map(Into::into).into(),
        ..Keys::default()
    };
    read_list(text, column, &keys).map(|target| target.text)
}

#[test]
fn every_way_of_saving_a_list_reads_the_same() {
    for text in [
        "web1\ndb#1\n",
        "\u{feff}web1\r\n\r\n db#1 \r\n",
        "web1\rdb#1",
        "# hosts to patch\nweb1, db#1, # and no more\n",
        "# hosts, to patch\nweb1\ndb#1\n",
        "patch:\n  - web1\n  - db#1\n",
        "web1,\ndb#1 # the database\n",
        "web1;db#1",
        "\"web1\"\t'db#1'",
        "---\n- web1\n- 'db#1'\n",
        "hosts:\n  - web1\n  - db#1\n",
        "Hostname\nweb1\ndb#1\n",
        "[\n  \"web1\",\"db#1\"]\n",
        "Accepted Keys:\nweb1\ndb#1\nDenied Keys:\n",
    ] {
        assert_eq!(read(text, None).unwrap(), "web1,db#1", "{text:?}");
    }
    assert_eq!(read("# nobody\n\n", None), Err(ListError::Empty));
    assert_eq!(read("web1\ngone\n", None).unwrap(), "web1,gone");
    assert_eq!(read("web1\ndb1, mac1\n", None).unwrap(), "web1,db1,mac1");
}

#[test]
fn a_table_gives_one_column_however_it_was_saved() {
    for text in [
        SHEET,
        &SHEET.replace(',', ";").replace('\n', "\r\n"),
        &SHEET.replace(',', "\t").replace("hostname", "Host Name"),
        &format!("sep=;\nPatch night;;;\n;;;\n{}", SHEET.replace(',', ";")),
        "#,notes,MINION\n1,\"after\ndb1, mac1\",web1\n2,,web2\n3,spare,\n",
        "| owner | id |\n|---|---|\n| db1 | `web1` |\n| mac1 | web2 |\n",
        "Owner Name  Host  Needs  Notes\nops         web1  db1    patch tonight\nweb team    web2  db1    -\n",
        "owner host\nops web1\nops web2\n",
        "#hostname,needs\nweb1,db1\nweb2,db1,mac1\n",
        "owner,host\n#ops,db1\nops,web1\nowner,host\nops,web2\n",
    ] {
        assert_eq!(read(text, None).unwrap(), "web1,web2", "{text:?}");
    }
    assert_eq!(read(SHEET, Some("Depends_On")).unwrap(), "db1,db1");
    assert_eq!(read(SHEET, Some("1")).unwrap(), "web1,web2");
    assert_eq!(
        read("a b,web1\nc d,web2\n", Some("2")).unwrap(),
        "web1,web2"
    );
}

#[test]
fn what_is_not_clear_gives_nothing() {
    for (text, error) in [
        (
            SHEET.replace("hostname", "name").as_str(),
            ListError::Unclear(1),
        ),
        ("web1 db1\nweb2 db1\n", ListError::Unclear(1)),
        ("web1,db1\nweb2,\n", ListError::Unclear(1)),
        ("web1 db1\nweb2 db1 mac1\n", ListError::Unclear(1)),
        ("web1,ops team,db1\n", ListError::Unclear(1)),
        ("web1\ndo not touch mac1\n", ListError::Unclear(2)),
        ("web1,host\nweb2,db1\n", ListError::Unclear(1)),
        (
            "id,host\n1,web1\n",
            ListError::TwoColumns("id".into(), "host".into()),
        ),
        ("needs,host\nmac1,db1,web1\n", ListError::Ragged(2)),
        ("HOST  NEEDS\nweb1  mac1\n      db1\n", ListError::Ragged(3)),
        ("# hostname,needs\nweb1,db1\n", ListError::Unclear(2)),
        ("host,notes\nweb1,wait for\ndb1\n", ListError::Ragged(3)),
        ("patch:\n- web1\nspare:\n- db1\n", ListError::Sections(3)),
        ("hosts:\n- web1\nspare:\n- db1\n", ListError::Sections(3)),
        ("{\"minions\": {\"web1\": {}}}", ListError::OtherJson),
    ] {
        assert_eq!(read(text, None), Err(error), "{text:?}");
    }
    assert_eq!(
        read(SHEET, Some("9")),
        Err(ListError::NoSuchColumn("9".into()))
    );
}

#[test]
fn an_id_with_a_space_or_a_comma_brings_in_no_other() {
    let ids = |text| exact_ids(&read(text, None).unwrap()).unwrap();
    assert_eq!(
        ids("old web1\na,db1\nx\\ty\n"),
        ["old web1", "a,db1", "x\ty"]
    );
    assert_eq!(ids(r#"["web1", "x,db1"]"#), ["web1", "x,db1"]);
}
