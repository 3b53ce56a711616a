BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE audit (
	id INTEGER NOT NULL, 
	at BIGINT NOT NULL, 
	who TEXT NOT NULL, 
	action TEXT NOT NULL, 
	detail TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "audit" VALUES(1,1799060593,'owner','add media','9 new files, 12 observations');
INSERT INTO "audit" VALUES(2,1799060593,'owner','import','field sheet: 2 deployments');
INSERT INTO "audit" VALUES(3,1799060593,'owner','add user','reviewer: reviewer');
INSERT INTO "audit" VALUES(4,1799060593,'reviewer','sign in','');
INSERT INTO "audit" VALUES(5,1799060594,'reviewer','review','review 1, 1 observations');
INSERT INTO "audit" VALUES(6,1799060594,'reviewer','review','review 2, 2 observations');
INSERT INTO "audit" VALUES(7,1799060594,'owner','export','csv, exact locations, with people');
CREATE TABLE deployments (
	id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	site_id INTEGER NOT NULL, 
	folder TEXT, 
	latitude DOUBLE, 
	longitude DOUBLE, 
	utc_offset_s INTEGER, 
	starts BIGINT, 
	ends BIGINT, 
	working_until BIGINT, 
	clock_shift_s BIGINT, 
	first_capture BIGINT, 
	last_capture BIGINT, 
	health TEXT, 
	extra TEXT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(site_id) REFERENCES sites (id), 
	UNIQUE ("key")
);
INSERT INTO "deployments" VALUES(3,'sheet:5:0',1,NULL,-1.2921,36.8219,10800,1777593600,1778457599,NULL,NULL,1777615200,1777874401,'[]',NULL);
INSERT INTO "deployments" VALUES(4,'sheet:5:1',2,NULL,-1.3312,36.8344,10800,1777593600,1778543999,NULL,NULL,1777658400,1778515200,'[]',NULL);
CREATE TABLE events (
	id INTEGER NOT NULL, 
	"key" TEXT, 
	deployment_id INTEGER NOT NULL, 
	starts BIGINT, 
	ends BIGINT, 
	clock_corrected BOOLEAN NOT NULL, 
	has_person BOOLEAN NOT NULL, 
	certainty DOUBLE NOT NULL, 
	revision BIGINT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(deployment_id) REFERENCES deployments (id), 
	UNIQUE ("key")
);
INSERT INTO "events" VALUES(1,NULL,3,1777615200,1777615201,0,0,9.99664664268493652343e-01,8);
INSERT INTO "events" VALUES(2,NULL,3,1777701600,1777701600,0,0,9.99294996261596679687e-01,9);
INSERT INTO "events" VALUES(3,NULL,3,1777788000,1777788000,0,0,1.0,5);
INSERT INTO "events" VALUES(4,NULL,3,1777874400,1777874401,0,1,9.99294996261596679687e-01,5);
INSERT INTO "events" VALUES(5,NULL,4,1777658400,1777658400,0,0,9.99999880790710449218e-01,5);
INSERT INTO "events" VALUES(6,NULL,4,1778479200,1778479200,0,0,9.99664664268493652343e-01,5);
INSERT INTO "events" VALUES(7,NULL,4,1778515200,1778515200,0,0,9.9932956695556640625e-01,5);
CREATE TABLE footprints (
	id INTEGER NOT NULL, 
	media_id INTEGER NOT NULL, 
	author TEXT NOT NULL, 
	made_at BIGINT NOT NULL, 
	marks TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(media_id) REFERENCES media (id)
);
CREATE TABLE labels (
	id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	scientific_name TEXT NOT NULL, 
	taxon TEXT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE ("key")
);
INSERT INTO "labels" VALUES(1,'animal:vulpes vulpes','animal','red fox','Vulpes vulpes','26cb370a-d49e-5ad7-b436-5ebf5090c922;mammalia;carnivora;canidae;vulpes;vulpes;red fox');
INSERT INTO "labels" VALUES(2,'animal:canis lupus','animal','grey wolf','Canis lupus','811444f2-16ee-5984-8370-bc66979812cc;mammalia;carnivora;canidae;canis;lupus;grey wolf');
INSERT INTO "labels" VALUES(3,'animal:cervus elaphus','animal','red deer','Cervus elaphus','13f65c5b-e754-53e8-92c1-ed9ac1862eff;mammalia;artiodactyla;cervidae;cervus;elaphus;red deer');
INSERT INTO "labels" VALUES(4,'human:homo sapiens','human','human','Homo sapiens','990ae9dd-7a59-4344-afcb-1b7b21368000;mammalia;primates;hominidae;homo;sapiens;human');
INSERT INTO "labels" VALUES(5,'animal:mammalia','animal','mammal','Mammalia','fbbbec74-68bf-50ad-b7d3-a9752f0ba373;mammalia;;;;;mammal');
INSERT INTO "labels" VALUES(6,'animal:canidae','animal','dog family','Canidae','cc4f658f-7515-5944-9109-e222832873ff;mammalia;carnivora;canidae;;;dog family');
INSERT INTO "labels" VALUES(7,'animal:primates','animal','primate','Primates','b832cbba-d693-5b76-a95c-7111b46b1aa5;mammalia;primates;;;;primate');
INSERT INTO "labels" VALUES(8,'animal:animalia','animal','animal','Animalia','1f689929-883d-4dae-958c-3d57ab5b6c16;;;;;;animal');
INSERT INTO "labels" VALUES(9,'blank:blank','blank','blank','','f1856211-cfb7-4a5b-9158-c0f72fd09ee6;;;;;;blank');
INSERT INTO "labels" VALUES(10,'vehicle:vehicle','vehicle','vehicle','','e2895ed5-780b-48f6-8a11-9e27cb594511;;;;;;vehicle');
INSERT INTO "labels" VALUES(11,'animal:jackal','animal','jackal','','');
INSERT INTO "labels" VALUES(12,'animal:hare','animal','hare','','');
CREATE TABLE media (
	id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	event_id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	location TEXT NOT NULL, 
	sha256 TEXT, 
	kept BOOLEAN NOT NULL, 
	camera_time BIGINT, 
	time BIGINT, 
	utc_offset_s INTEGER, 
	width INTEGER, 
	height INTEGER, 
	frame_rate DOUBLE, 
	frames TEXT, 
	has_gps BOOLEAN NOT NULL, 
	error TEXT NOT NULL, 
	predictions TEXT, 
	extra TEXT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(event_id) REFERENCES events (id)
);
INSERT INTO "media" VALUES(1,'north/img_1.jpg',1,'north/IMG_1.jpg','/card/north/IMG_1.jpg','f97404544aa2626c5e03a2ad9465ec558f42f47d18a9c3b0946fde1cdd7492f6',0,1777615200,1777615200,NULL,256,256,NULL,NULL,0,'','d31082effb7fea8c',NULL);
INSERT INTO "media" VALUES(2,'north/img_2.jpg',1,'north/IMG_2.jpg','/card/north/IMG_2.jpg','16e7a69cc8ad359342cdff86a410b74bb78782a63830c8a8e9b3cad17df7e61a',0,1777615201,1777615201,NULL,256,256,NULL,NULL,0,'','248e40666a713acd',NULL);
INSERT INTO "media" VALUES(3,'north/img_3.jpg',2,'north/IMG_3.jpg','/card/north/IMG_3.jpg','044df2f811c37b8d040580c3f9ddb43f14e8130e92b3538d6d93184e29006692',0,1777701600,1777701600,NULL,256,256,NULL,NULL,0,'','c094fb5ddfca9797',NULL);
INSERT INTO "media" VALUES(4,'north/img_4.jpg',3,'north/IMG_4.jpg','/card/north/IMG_4.jpg','263633fc79e6d117be7edd33ae95e75e25072d8fd17fb3ea7efeaca7f4e4b720',0,1777788000,1777788000,NULL,256,256,NULL,NULL,0,'','e686167d005b7bfa',NULL);
INSERT INTO "media" VALUES(5,'north/img_5.jpg',4,'north/IMG_5.jpg','/card/north/IMG_5.jpg','446ecf2828a47e084ae13bf31e083d8e74030c6e3f18b4898165fb4b6169a9ed',0,1777874400,1777874400,NULL,256,256,NULL,NULL,0,'','f4c42295c4846633',NULL);
INSERT INTO "media" VALUES(6,'north/img_6.jpg',4,'north/IMG_6.jpg','/card/north/IMG_6.jpg','e1f214f5f928c735bca63de944eb901a16af69846b97ba98f37ffa846be46424',0,1777874401,1777874401,NULL,256,256,NULL,NULL,0,'','3a560caaac514b62',NULL);
INSERT INTO "media" VALUES(7,'south/img_7.jpg',5,'south/IMG_7.jpg','/card/south/IMG_7.jpg','082f52446d9f10e18386b9fe564439ead4513034054419f69cd366b5a63106c2',0,1777658400,1777658400,NULL,256,256,NULL,NULL,0,'','67a16ee849ce7182',NULL);
INSERT INTO "media" VALUES(8,'south/img_8.jpg',6,'south/IMG_8.jpg','/card/south/IMG_8.jpg','250ea3d7971185883cc2957a2c58a6a841b8144352403e98cadc0c8fb300db2b',0,1778479200,1778479200,NULL,256,256,NULL,NULL,0,'','4250962530515577',NULL);
INSERT INTO "media" VALUES(9,'south/img_99.mp4',7,'south/IMG_99.mp4','/card/south/IMG_99.mp4','88de4fb96dacc0030651027dc48e4199147b8ba85f7cd4f2ab30037d87640b72',0,1778515200,1778515200,NULL,256,256,4.0,'[0, 4]',0,'','a7ab3477485c1e4f',NULL);
CREATE TABLE observations (
	id INTEGER NOT NULL, 
	origin_id INTEGER NOT NULL, 
	event_id INTEGER NOT NULL, 
	media_id INTEGER, 
	label_id INTEGER NOT NULL, 
	predicted_label_id INTEGER, 
	score DOUBLE, 
	frame INTEGER, 
	x DOUBLE, 
	y DOUBLE, 
	width DOUBLE, 
	height DOUBLE, 
	count INTEGER, 
	sex TEXT, 
	individual TEXT, 
	note TEXT, 
	note_by TEXT, 
	source TEXT, 
	detection_score DOUBLE, 
	repeated BOOLEAN NOT NULL, 
	model TEXT, 
	status INTEGER NOT NULL, 
	checked BOOLEAN NOT NULL, 
	reviewer TEXT, 
	reviewed_at BIGINT, 
	review_id INTEGER, 
	replaced_by INTEGER, 
	current BOOLEAN NOT NULL, 
	extra TEXT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(event_id) REFERENCES events (id), 
	FOREIGN KEY(label_id) REFERENCES labels (id), 
	FOREIGN KEY(media_id) REFERENCES media (id), 
	FOREIGN KEY(predicted_label_id) REFERENCES labels (id), 
	FOREIGN KEY(replaced_by) REFERENCES reviews (id), 
	FOREIGN KEY(review_id) REFERENCES reviews (id)
);
INSERT INTO "observations" VALUES(1,1,1,1,1,1,9.99664664268493652343e-01,NULL,0.25,0.25,0.25,0.25,NULL,NULL,NULL,NULL,NULL,'classifier',9.01960849761962890625e-01,0,'toy@b461019a6af6',0,0,NULL,NULL,NULL,1,0,NULL);
INSERT INTO "observations" VALUES(2,2,1,2,1,1,9.99664664268493652343e-01,NULL,0.5,0.25,0.25,0.25,NULL,NULL,NULL,NULL,NULL,'classifier',9.01960849761962890625e-01,0,'toy@b461019a6af6',0,0,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "observations" VALUES(3,3,2,3,3,3,9.99294996261596679687e-01,NULL,0.25,0.25,0.25,0.25,NULL,NULL,NULL,NULL,NULL,'classifier',9.01960849761962890625e-01,0,'toy@b461019a6af6',0,0,NULL,NULL,NULL,2,0,NULL);
INSERT INTO "observations" VALUES(4,4,2,3,3,3,9.99294996261596679687e-01,NULL,0.5,0.25,0.25,0.25,NULL,NULL,NULL,NULL,NULL,'classifier',9.01960849761962890625e-01,0,'toy@b461019a6af6',0,0,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "observations" VALUES(5,5,3,4,9,9,1.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'detector',NULL,0,'toy@b461019a6af6',0,0,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "observations" VALUES(6,6,4,5,2,2,9.99294996261596679687e-01,NULL,0.5,0.0,0.25,0.25,NULL,NULL,NULL,NULL,NULL,'classifier',9.01960849761962890625e-01,0,'toy@b461019a6af6',0,0,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "observations" VALUES(7,7,4,5,4,4,9.3725496530532836914e-01,NULL,0.25,0.0,0.25,0.25,NULL,NULL,NULL,NULL,NULL,'detector',9.3725496530532836914e-01,0,'toy@b461019a6af6',0,0,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "observations" VALUES(8,8,4,6,2,2,9.99294996261596679687e-01,NULL,0.5,0.0,0.25,0.25,NULL,NULL,NULL,NULL,NULL,'classifier',9.01960849761962890625e-01,0,'toy@b461019a6af6',0,0,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "observations" VALUES(9,9,5,7,6,6,9.99999880790710449218e-01,NULL,0.25,0.5,0.25,0.25,NULL,NULL,NULL,NULL,NULL,'classifier+rollup_to_family',3.92156898975372314453e-01,0,'toy@b461019a6af6',0,0,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "observations" VALUES(10,10,6,8,1,1,9.99664664268493652343e-01,NULL,0.5,0.5,0.25,0.25,NULL,NULL,NULL,NULL,NULL,'classifier',9.01960849761962890625e-01,0,'toy@b461019a6af6',0,0,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "observations" VALUES(11,11,7,9,3,3,9.9932956695556640625e-01,0,0.5,0.25,0.25,0.25,NULL,NULL,NULL,NULL,NULL,'classifier',8.95833373069763183593e-01,0,'toy@b461019a6af6',0,0,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "observations" VALUES(12,12,7,9,3,3,9.9932956695556640625e-01,4,0.5,0.25,0.25,0.25,NULL,NULL,NULL,NULL,NULL,'classifier',8.95833373069763183593e-01,0,'toy@b461019a6af6',0,0,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "observations" VALUES(13,1,1,1,11,1,NULL,NULL,0.25,0.25,0.25,0.25,NULL,'male','J1','limps','reviewer','classifier',9.01960849761962890625e-01,0,'toy@b461019a6af6',2,1,'reviewer',1799060594,1,NULL,1,NULL);
INSERT INTO "observations" VALUES(14,3,2,3,3,3,9.99294996261596679687e-01,NULL,0.25,0.25,0.25,0.25,NULL,NULL,NULL,NULL,NULL,'classifier',9.01960849761962890625e-01,0,'toy@b461019a6af6',3,1,'reviewer',1799060594,2,NULL,1,NULL);
INSERT INTO "observations" VALUES(15,15,2,NULL,12,NULL,NULL,NULL,NULL,NULL,NULL,NULL,2,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,2,1,'reviewer',1799060594,2,NULL,1,NULL);
CREATE TABLE reviews (
	id INTEGER NOT NULL, 
	author TEXT NOT NULL, 
	made_at BIGINT NOT NULL, 
	undone BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "reviews" VALUES(1,'reviewer',1799060594,0);
INSERT INTO "reviews" VALUES(2,'reviewer',1799060594,0);
CREATE TABLE sessions (
	id INTEGER NOT NULL, 
	token_hash TEXT NOT NULL, 
	user_id INTEGER, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(user_id) REFERENCES users (id), 
	UNIQUE (token_hash)
);
INSERT INTO "sessions" VALUES(1,'df247417678e9a2f29890a2fc9d092582a880caf6ddffa3e6b8718e34ec7d8ba',1,1800270193);
CREATE TABLE sites (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (name)
);
INSERT INTO "sites" VALUES(1,'north');
INSERT INTO "sites" VALUES(2,'south');
CREATE TABLE state (
	id INTEGER NOT NULL, 
	revision BIGINT NOT NULL, 
	settings TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "state" VALUES(1,10,'{"title":"spoorkit project","grid_degrees":0.1,"hide_banners":true,"model":null,"package":{}}');
CREATE TABLE users (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	trusted BOOLEAN NOT NULL, 
	password_hash TEXT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (name)
);
INSERT INTO "users" VALUES(1,'reviewer','reviewer',0,'$argon2id$v=19$m=65536,t=3,p=4$dwNgzNIgjDdhf69OKJzHDw$RAJ6pkFBCco8dT2b5VjabyOuj/hlzq40BaE7lpgTMLg');
CREATE INDEX ix_events_deployment_id ON events (deployment_id);
CREATE INDEX ix_events_revision ON events (revision);
CREATE INDEX ix_media_event_id ON media (event_id);
CREATE INDEX ix_media_key ON media ("key");
CREATE INDEX ix_media_sha256 ON media (sha256);
CREATE INDEX ix_observations_event_id ON observations (event_id);
CREATE INDEX ix_observations_replaced_by ON observations (replaced_by);
CREATE INDEX ix_observations_review_id ON observations (review_id);
CREATE INDEX ix_observations_individual ON observations (individual);
CREATE INDEX ix_footprints_media_id ON footprints (media_id);
COMMIT;
