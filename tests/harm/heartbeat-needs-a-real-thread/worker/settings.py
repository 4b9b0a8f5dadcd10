SCENES_URL = "https://scenes.example/v1"
BEAT_SECONDS = 0.02
RENDER_SECONDS = 0.15
