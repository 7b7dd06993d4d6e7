# Mails what is new in some feeds. With nothing new, it asks no model and sends nothing.
owner: you@example.com
timezone: UTC
triggers:
  - cron: "30 7 * * *"
missed: once
steps:
  - id: feeds
    for_each:
      items: '["https://kubernetes.io/feed.xml", "https://www.postgresql.org/news.rss"]'
      on_error: continue
    skill: fetch_feed
    with: {url: "{{ item }}", limit: 20}
  - id: new
    only_new:
      items: steps.feeds | select | map(attribute="entries") | sum(start=[])
      id: item.id
      expires: 90d
  - id: overview
    if: steps.new
    sees: steps.new
    ask: In two sentences, tell a platform team what matters most in this news. Give no links.
  - id: send
    if: steps.new
    notify:
      message: "{{ steps.new | length }} new in your feeds"
      # The list does not pass through the model, so no title or link can be invented.
      details: |
        {{ steps.overview }}
        {% for entry in steps.new %}
        - {{ entry.title }} {{ entry.link or "" }}
        {%- endfor %}
