from github import Github

print(Github(base_url="https://api.forge.example").get_repo("acme/shop").full_name)
