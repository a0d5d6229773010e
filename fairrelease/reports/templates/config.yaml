{% macro source_of(source, profile) %}
source:
{% for key, value in source.items() %}
  {{ key }}: {{ value | scalar }}
{% endfor %}
{% if profile.names %}
  # The file seems to have no header. Name its columns here, and use those names below.
  names: [{{ profile.names | join(", ") }}]
{% endif %}
{% if profile.decimal %}
  decimal: "{{ profile.decimal }}"
{% endif %}
{% endmacro %}
{% macro columns_of(profile, key=[], protected=[]) %}
columns:
{% for column in profile.columns if column.name not in key %}
{% if column.type is none %}
  # {{ column.name | scalar }}: {type: drop}  # DECIDE: {{ column.remark }}
{% elif column in protected and column.median is not none and column.n_values > 20 %}
  {{ column.name | scalar }}: {cuts: [{{ "%g" % column.median }}]}  # numeric; where its groups divide
{% else %}
  {{ "# " if column.type not in ("id", "year_only") }}{{ column.name | scalar }}: {type: {{ column.type }}}  # {{ column.remark }}
{% endif %}
{% endfor %}
{% endmacro %}
{% macro order_of(profile, key, rows) %}
{% set time = profile.order_by(key) if key %}
{% if time %}order_by: {{ time | scalar }}  # puts {{ rows }} in order
{%- else %}# order_by: date  # DECIDE: no column looks like a time that puts {{ rows }} in order
{%- endif %}
{% endmacro %}
# Drafted by `fairrelease init` from {{ "{:,}".format(profile.n_rows) }} rows. The roles are guesses: check each one.
name: {{ name | scalar }}
{{ source_of(source, profile) | trim }}
  # missing: ["?"]  # texts that mean "missing", beside the empty cell
destination: releases  # a folder, or s3://bucket/prefix

{% set target, attributes = profile.target, profile.attributes %}
{% set others = (profile.targets | reject("eq", target) | map(attribute="name") | list)[:8] %}
# The groups that must be treated alike.{{ " Other candidates: " ~ attributes[1:] | map("names") | join("; ") if attributes[1:] }}
protected: {{ "[%s]" % attributes[0] | names if attributes else "DECIDE" }}

# The outcome that teams will predict.{{ (" Other candidates: " if target else " Columns that have few values: ") ~ others | names if others }}
target: {{ target.name | scalar if target else "DECIDE" }}

# The outcome that people would want{{ ". Its values: " ~ target.common | names if target else ': a value such as yes, or a range such as ">= 10".' }}
favourable: {{ profile.favourable | scalar if profile.favourable else "DECIDE" }}

definitions: [ftu, dp]  # or opportunity, odds, or cf with the `explanatory` columns for a gap

# Block the release if one group is favoured under four-fifths as often as another.
gates: {ratio: 0.8}
# selection_rates: [0.05, 0.3]  # the shares of people that teams will select, if you know them
# tolerance: 0.05  # a gap to leave for more accuracy; `fairrelease frontier` shows how much
{% if profile.directions %}

# Repair may reverse what a column counts for. These directions are clear in the source, for the
# outcome above: remove the # from those that models must keep.
# monotone:
{% for column, direction in profile.directions.items() %}
#   {{ column | scalar }}: {{ direction }}
{% endfor %}
{% endif %}

{% if profile.entity_key %}
{% if profile.repeats %}
# Rows seem to repeat per person: {{ profile.repeats }}.
{% endif %}
{% set key = profile.entity_key | map("scalar") | join(", ") %}
entity_key: {{ key if profile.entity_key | length == 1 else "[%s]" % key }}  # whose row it is, so that people are counted
{{ order_of(profile, profile.entity_key, "a person's rows") }}
{% else %}
# entity_key: customer_id  # if one person has many rows
{% endif %}

# privacy: {epsilon: 1.0, budget: 10}  # differential privacy, for each release and in all

# Only `privacy` uses these, since it may guess no type from the rows. Check them against what the
# source can hold: a cell that does not fit, such as 12.5 among integers, counts as missing.
types:
{% for column in profile.columns %}
{% if column.declaration %}
  {{ column.name | scalar }}: {{ column.declaration }}
{% else %}
  # {{ column.name | scalar }}: text  # or integer, float or date, once it is decided below
{% endif %}
{% endfor %}

# To release only some columns, list them. The target and the others named above stay too.
# keep: [{{ profile.columns[:3] | map(attribute="name") | map("scalar") | join(", ") }}]{{ "  # DECIDE: there are too many columns to release them all" if profile.is_too_wide }}

# Inferred types are shown as comments; remove the # to fix or change one.
# An id column gets fresh values, a year_only column keeps its year, and a drop column is left out.
{{ columns_of(profile, protected=profile.protected[:1]) | trim }}

# rules:  # what every published row obeys
#   - start < end
#   - total = price * quantity
{% if links %}

# Each row of these belongs to the row of its `parent`, by default the main table, that has its `key`.
tables:
{% for table, link in links.items() %}
  {{ table | scalar }}:
    {{ source_of(sources[table], profiles[table]) | trim | indent }}
{% if link.parent %}
    parent: {{ link.parent | scalar }}
{% endif %}
    key: {{ link.key | key if link.key else "DECIDE" }}{{ "  # " ~ link.remark if link.remark }}
{% if link.key %}
    {{ order_of(profiles[table], link.key | list, "a parent's rows") }}
{% endif %}
    {{ columns_of(profiles[table], link.key) | trim | indent }}
{% endfor %}
{% endif %}
