"""The starter's labels, which are the same in every language. docs/annotating.md is their guide."""

# For each kind of generated entity. The others, such as the word "mother", are plain text.
STARTER_LABELS = {
    "patient": "PATIENT",
    "person": "PATIENT",
    "staff": "DOCTOR",
    "title": "TITLE",
    "age": "AGE",
    "sex": "SEX",
    "profession": "PROFESSION",
    "date": "DATE",
    "street": "STREET",
    "postcode": "POSTCODE",
    "city": "CITY",
    "region": "CITY",
    "country": "COUNTRY",
    "hospital": "HOSPITAL",
    "health_centre": "HOSPITAL",
    "ward": "HOSPITAL",
    "organisation": "ORGANIZATION",
    "email": "EMAIL",
    "url": "URL",
    "phone": "PHONE",
    "fax": "PHONE",
    "id": "ID",
}
OWN_LABELS = tuple(sorted(set(STARTER_LABELS.values())))
