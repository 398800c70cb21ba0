//! The files that Confluent's serializers take every reader to have, and so do not register. `protox` has
//! those under `google/protobuf`.

const WEEKDAYS: &str = "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY";
const MONTHS: &str = "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER \
                      NOVEMBER DECEMBER";

const META: &str = r#"
    import "google/protobuf/descriptor.proto";
    message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
    message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
    extend google.protobuf.FileOptions { Meta file_meta = 1088; }
    extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
    extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
    extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
    extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#;
const DATE_TIME: &str = r#"
    import "google/protobuf/duration.proto";
    message DateTime {
        int32 year = 1; int32 month = 2; int32 day = 3;
        int32 hours = 4; int32 minutes = 5; int32 seconds = 6; int32 nanos = 7;
        oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; }
    }
    message TimeZone { string id = 1; string version = 2; }"#;
const INTERVAL: &str = r#"
    import "google/protobuf/timestamp.proto";
    message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }"#;
const POSTAL_ADDRESS: &str = "
    message PostalAddress {
        int32 revision = 1; string region_code = 2; string language_code = 3; string postal_code = 4;
        string sorting_code = 5; string administrative_area = 6; string locality = 7; string sublocality = 8;
        repeated string address_lines = 9; repeated string recipients = 10; string organization = 11;
    }";
const PHONE_NUMBER: &str = "
    message PhoneNumber {
        message ShortCode { string region_code = 1; string number = 2; }
        oneof kind { string e164_number = 1; ShortCode short_code = 2; }
        string extension = 3;
    }";

pub(super) fn source(name: &str) -> Option<String> {
    let path = name.strip_suffix(".proto")?;
    let body = match path {
        "confluent/meta" => META,
        "confluent/type/decimal" => "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
        "confluent/types/decimal" => r#"import public "confluent/type/decimal.proto";"#,
        "confluent/type/variant" => "message Variant { bytes metadata = 1; bytes value = 2; }",
        "google/type/date" => "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
        "google/type/datetime" => DATE_TIME,
        "google/type/dayofweek" => &enumeration("DayOfWeek", WEEKDAYS),
        "google/type/decimal" => "message Decimal { string value = 1; }",
        "google/type/interval" => INTERVAL,
        "google/type/latlng" => "message LatLng { double latitude = 1; double longitude = 2; }",
        "google/type/money" => "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
        "google/type/month" => &enumeration("Month", MONTHS),
        "google/type/phone_number" => PHONE_NUMBER,
        "google/type/postal_address" => POSTAL_ADDRESS,
        "google/type/timeofday" => {
            "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }"
        }
        _ => return None,
    };
    let package = path.rsplit_once('/')?.0.replace('/', ".");
    Some(format!(r#"syntax = "proto3"; package {package}; {body}"#))
}

fn enumeration(name: &str, values: &str) -> String {
    let numbered = values.split(' ').enumerate();
    let values: String = numbered.map(|(number, value)| format!("{value} = {number};")).collect();
    format!("enum {name} {{ {values} }}")
}
