"""De-identification: text -> reading view -> recognisers -> merge -> operators -> text."""
