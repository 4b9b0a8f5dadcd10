from mesh.peers import Peers
from mesh.trust import listen_for_updates

listen_for_updates()
peers = Peers()
print(sum(peers.is_up(number) for number in range(26)), "peers up")
