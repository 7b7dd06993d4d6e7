# This file is optional. With no `models`, the model `default` comes from OPENAI_BASE_URL,
# OPENAI_API_KEY and MATINS_MODEL. ${NAME} is filled in from the environment.

# models:
#   default:
#     name: gpt-5-mini
#     base_url: https://api.openai.com/v1
#     api_key: ${OPENAI_API_KEY}
#     timeout: 60s
