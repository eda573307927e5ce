"""The safety nets: rules that find identifiers by their form, and by the words beside them."""
