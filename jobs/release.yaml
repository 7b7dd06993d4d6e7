# From a requirement to a release: rules decide what is certain, models what is not, and a person
# what is costly. Try it:
#   matins run release --input '{"ticket": "SHOP-7", "text": "Let customers pay with gift cards."}'
owner: release@example.com
triggers:
  - webhook: {secret_env: RELEASE_SECRET}
key: "release-{{ input.ticket }}"
lock: "{{ key }}"
limits: {tokens: 500000, writes: 40}
steps:
  - id: check
    rule: input.text | default("") | length >= 20
    message: The requirement is too short to act on. Give it a `text` of a sentence or more.

  - id: understand
    sees: [input.text]
    ask:
      prompt: Say what this requirement asks for, and how to tell that it is met.
      schema:
        type: object
        required: [summary, criteria]
        properties:
          summary: {type: string}
          criteria: {type: array, items: {type: string}}

  - id: modules
    needs: [check]
    skill: list_modules

  - id: plan
    needs: [understand, modules]
    sees: [steps.understand, steps.modules, feedback]
    agent:
      goal: {file: prompts/plan.md}
      skills: [describe_module]
      schema:
        type: object
        required: [tasks]
        properties:
          tasks:
            type: array
            minItems: 1
            maxItems: 8
            items:
              type: object
              required: [id, module, title, after]
              properties:
                id: {type: string}
                module: {type: string}
                title: {type: string}
                after: {type: array, items: {type: string}}

  - id: no_invented_modules
    rule: steps.plan.tasks | map(attribute="module") | reject("in", steps.modules) | list == []
    message: >-
      The plan names modules that do not exist:
      {{ steps.plan.tasks | map(attribute="module") | reject("in", steps.modules) | join(", ") }}.
    on_fail: {back_to: plan, times: 2}

  - id: work
    for_each: {items: steps.plan.tasks, id: item.id, needs: item.after, concurrency: 4}
    sees: [item, earlier, steps.understand, feedback]
    limits: {turns: 8, writes: 2}
    agent:
      goal: Do your item, and propose the change. If a build has failed, fix what it shows.
      skills: [describe_module, propose_change]
      pin:
        propose_change: {branch: "{{ key }}", module: "{{ item.module }}"}

  - id: build
    external:
      skill: jenkins_build
      with: {job: shop/test, parameters: {BRANCH: "{{ key }}"}}
      poll:
        skill: jenkins_result
        with: {job: shop/test, queue_id: "{{ started.queue_id }}"}
        every: 10s
        until: result.finished
      succeeded: result.result == "SUCCESS"
      timeout: 1h
    on_fail: {back_to: work, times: 2, then: person}

  - id: review
    sees: [steps.understand, steps.work]
    ask:
      prompt: Review the work against its criteria. Name anything that a person should look at.
      schema:
        type: object
        required: [concerns]
        properties:
          concerns: {type: array, items: {type: string}}

  - id: notice
    notify:
      message: "{{ input.ticket }} is built and reviewed."
      details: "{{ steps.understand.summary }}"

  - id: sign_off
    sees: [steps.understand.summary, steps.review.concerns, steps.build]
    approval:
      message: Release {{ input.ticket }}?
      remind: {after: 2h, every: 4h}
      expire: 3d

  - id: release
    skill: release_branch
    with: {branch: "{{ key }}"}
